"""cmake/Cuda.cmake, in a project of one small module, with real and made-up toolkits."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(trial LANGUAGES CXX)
include("{ROOT}/cmake/Cuda.cmake")
add_library(peertrain_bare_base INTERFACE)
peertrain_cuda_module(trial FOLDER module)
"""

# Keeps COUNT values alive at once, and the launch bounds leave 32 registers for them.
KERNEL = """
__global__ void __launch_bounds__(1024, 2) Kernel(volatile float* x) {
  float held[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) held[i] = x[i];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) x[i] = held[COUNT - 1 - i];
}
"""

TOO_OLD = 'echo "Cuda compilation tools, release 11.8, V11.8.89"'
# The words of CUDA's host_config.h.
REJECTS_HOST = """
[ "$1" = --version ] && echo "Cuda compilation tools, release 12.4, V12.4.131" && exit
echo "#error -- unsupported GNU version! gcc versions later than 13 are not supported! The" >&2
exit 1
"""


def cmake(*arguments, env=None):
    """The exit status, and the output without CMake's line breaks."""
    settings = ("CUDAARCHS", "PEERTRAIN_REQUIRE_CUDA")
    plain = {name: value for name, value in os.environ.items() if name not in settings}
    command = ["cmake", *map(str, arguments)]
    done = subprocess.run(command, env=plain | (env or {}), capture_output=True, text=True)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def configure(project, *options, env=None):
    (project / "CMakeLists.txt").write_text(PROJECT)
    return cmake("-S", project, "-B", project / "build", "-G", "Ninja", *options, env=env)


@pytest.fixture
def toolkit(build_dir):
    """The environment that selects the nvcc and the host compiler of the build under test."""
    if not (build_dir / "lib/peertrain/libpeertrain_cuda.so").exists():
        pytest.skip("needs a build with the CUDA toolkit")
    cache = (build_dir / "CMakeCache.txt").read_text()
    found = dict(re.findall(r"^CMAKE_(CUDA|CXX)_COMPILER:\w+=(.*)", cache, re.MULTILINE))
    return {"CUDACXX": found["CUDA"], "CXX": found["CXX"]}


def test_werror_fails_on_a_register_spill(tmp_path, toolkit):
    def build(count, werror):
        (tmp_path / "module/kernel.cu").write_text(KERNEL.replace("COUNT", str(count)))
        options = [f"-DPEERTRAIN_WERROR={werror}", "-DPEERTRAIN_CUDA=ON"]
        status, output = configure(tmp_path, *options, env=toolkit | {"CUDAARCHS": "80-real"})
        assert status == 0, output
        assert "for 80-real --" in output
        status, output = cmake("--build", tmp_path / "build")
        return status == 0, "spill" in output.replace(str(tmp_path), "").replace("-warn-spills", "")

    (tmp_path / "module").mkdir()
    assert build(count=4, werror="ON") == (True, False)
    assert build(count=100, werror="ON") == (False, True)
    assert build(count=100, werror="OFF") == (True, True)


def test_an_architecture_that_the_toolkit_lacks_is_named(tmp_path, toolkit):
    status, output = configure(tmp_path, env=toolkit | {"CUDAARCHS": "20;80"})
    assert status != 0
    assert "cannot compile for sm_20, only for" in output


@pytest.mark.parametrize(
    ("known", "chosen"),
    [
        ("50;60;70;72;75;80;86;87;89;90", "70;75-real;80-real;86-real;90"),
        ("50;70;75;80;86;90;100;101;120;121", "70;75-real;80-real;86-real;90-real;100-real;120"),
        ("75;80;86;87;88;89;90;100;103;110;120;121", "75;80-real;86-real;90-real;100-real;120"),
    ],
    ids=["CUDA 12.0", "CUDA 12.9", "CUDA 13.0"],
)
def test_the_default_architectures_follow_the_toolkit(tmp_path, known, chosen):
    script = tmp_path / "choose.cmake"
    script.write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        include("{ROOT}/cmake/CudaToolkit.cmake")
        peertrain_default_architectures("{known}" chosen)
        message("${{chosen}}")
    """)
    assert cmake("-P", script) == (0, chosen)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "nvcc was not found: install the CUDA toolkit"),
        (TOO_OLD, "CUDA 11.8, which is too old: install 12.0 or later"),
        (REJECTS_HOST, "later than 13 are not supported): set CUDAHOSTCXX"),
    ],
    ids=["missing", "too old", "rejects the host compiler"],
)
def test_an_unusable_toolkit_stops_only_a_build_that_demands_cuda(tmp_path, script, cause):
    nvcc = tmp_path / "nvcc"
    if script:
        nvcc.write_text(f"#!/bin/sh\n{script}\n")
        nvcc.chmod(0o755)
    env = {"CUDACXX": str(nvcc)}
    status, output = configure(tmp_path, env=env)
    assert status == 0
    assert "Building without the CUDA modules" in output
    assert cause in output

    for status, output in [
        configure(tmp_path, env=env | {"PEERTRAIN_REQUIRE_CUDA": "1"}),
        configure(tmp_path, "-DPEERTRAIN_CUDA=ON", env=env),
    ]:
        assert status != 0
        assert cause in output


def test_a_sanitized_build_has_no_modules(tmp_path):
    env = {"PEERTRAIN_REQUIRE_CUDA": "1"}
    status, output = configure(tmp_path, "-DPEERTRAIN_SANITIZE=address", env=env)
    assert status == 0
    assert "for CPUs only: PEERTRAIN_SANITIZE is set" in output
