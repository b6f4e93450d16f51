"""libpeertrain as its users meet it: linked into a binary of their own."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def attempt(*command, env=None):
    words, env = list(map(str, command)), os.environ | (env or {})
    return subprocess.run(words, env=env, capture_output=True, text=True, timeout=600)


def run(*command, env=None):
    done = attempt(*command, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def loss_and_hash(output):
    printed = dict(line.split()[-2:] for line in output.splitlines())
    return float(printed["loss"]), printed["sha256"]


def test_the_example_learns_the_same_alone_and_on_several_workers(bin_dir):
    example = bin_dir / "softmax_regression"
    loss, alone = loss_and_hash(run(example))
    assert loss < 0.2
    for workers in (2, 3):
        launched = run(bin_dir / "peertrain-launch", "--workers", workers, "--", example)
        assert loss_and_hash(launched)[1] == alone


def test_the_cuda_example_learns_the_same_on_one_and_two_emulated_gpus(bin_dir, emulator):
    example = bin_dir.parent / "tests/bin/emulated_softmax_regression"
    loss, alone = loss_and_hash(run(example, env=emulator))
    assert loss == pytest.approx(loss_and_hash(run(bin_dir / "softmax_regression"))[0], rel=1e-3)

    env = emulator | {"CUDA_EMULATOR_DEVICES": "2", "CUDA_EMULATOR_ORDER": "1"}
    launched = run(bin_dir / "peertrain-launch", "--workers", 2, "--", example, env=env)
    assert "[1] running on gpu 1 " in launched
    assert loss_and_hash(launched)[1] == alone


@pytest.fixture(scope="module")
def installed(build_dir, tmp_path_factory):
    """A folder with peertrain installed in prefix/, and the examples built against it in build/."""
    folder = tmp_path_factory.mktemp("installed")
    prefix, build = folder / "prefix", folder / "build"
    cache = (build_dir / "CMakeCache.txt").read_text()
    nvcc = re.findall(r"^CMAKE_CUDA_COMPILER:\w+=(/.*)", cache, re.MULTILINE)
    options = [f"-Dpeertrain_ROOT={prefix}", *(f"-DCMAKE_CUDA_COMPILER={path}" for path in nvcc)]
    run("cmake", "--install", build_dir, "--prefix", prefix)
    run("cmake", "-S", ROOT / "examples", "-B", build, "-G", "Ninja", *options)
    run("cmake", "--build", build)
    return folder


def test_the_example_builds_against_the_installed_package(installed):
    example = installed / "build/softmax_regression"
    output = run(installed / "prefix/bin/peertrain-launch", "--workers", 2, "--", example)
    assert loss_and_hash(output)[0] < 0.2


def test_the_cuda_example_builds_with_nvcc_and_finds_the_installed_module(
    installed, emulator, tmp_path
):
    example = installed / "build/cuda_softmax_regression"
    without_gpu = attempt(example)
    assert without_gpu.returncode == 2
    assert without_gpu.stderr.startswith("error: this program needs a GPU, but ")

    # The emulated driver alone shows a GPU, so the real module is loaded, and cannot use it.
    (tmp_path / "libcuda.so.1").symlink_to(Path(emulator["PEERTRAIN_MODULE_PATH"], "libcuda.so.1"))
    env = {"LD_LIBRARY_PATH": str(tmp_path), "PEERTRAIN_MODULE_PATH": "", "LD_DEBUG": "files"}
    module = installed / "prefix/lib/peertrain/libpeertrain_cuda.so"
    for program in ([example], [installed / "prefix/bin/peertrain-launch", "--workers", 1]):
        traced = attempt(*program, env=emulator | env)
        assert f"calling init: {module}" in traced.stderr
        assert "error: cannot use gpu 0" in traced.stderr
