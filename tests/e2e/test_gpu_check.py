"""./dev gpu-check, its driver and its bundle, on the emulator."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
Result = subprocess.CompletedProcess[str]

# All that a GPU's machine must have, besides nvcc.
TOOLS = ["cmake", "make", "c++", "g++", "gcc", "as", "ld", "bash", "sh", "env", "cat", "cksum"]
TOOLS += ["dirname", "grep", "mkdir", "nproc", "realpath", "rm", "sed", "sort", "uname"]
# The folders of /usr/include that belong to the C and C++ libraries, and to Linux.
SYSTEM_HEADERS = re.compile(r"/usr/include/([^/]+-linux-gnu/)?(c\+\+|bits|sys|gnu|linux|asm[^/]*)/")
SYSTEM_LIBRARIES = re.compile(r"(libc|libm|libstdc\+\+|libgcc_s|libdl|libpthread|librt)\.so")


def run(*command: object, env: dict[str, str], timeout: int = 300) -> Result:
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **env},
    )


def output_of(result: Result, status: int = 0) -> str:
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def assert_refused(result: Result, text: str) -> None:
    assert output_of(result, 2) == ""
    assert result.stderr.count("error: ") == 1, result.stderr
    assert text in result.stderr


def speed_rows(output: str) -> list[tuple[str, ...]]:
    """Setting, words in a batch, words/s, NVML's busy share and the events'."""
    return re.findall(r"^  (\w+, graphs \w+) +(\d+) +(\d+) +(\S+) +(\d+)%$", output, re.MULTILINE)


def libraries_of(program: Path, folder: object = "") -> dict[str, str]:
    listing = output_of(run("ldd", program, env={"LD_LIBRARY_PATH": str(folder)}))
    return dict(re.findall(r"(lib\S+) => (\S+)", listing))


@pytest.fixture
def driver(build_dir: Path) -> Path:
    return build_dir / "tests" / "bin" / "gpu_check"


def test_the_driver_checks_trains_and_measures(driver: Path, emulator: dict[str, str]) -> None:
    nvml = driver.parents[1] / "fake_nvml"
    env = {**emulator, "LD_LIBRARY_PATH": f"{nvml}:{emulator['LD_LIBRARY_PATH']}"}
    output = output_of(run(driver, "--tiny", env=env))

    assert "emulated on the CPU, so its speeds mean nothing" in output
    assert "synthetic" in output
    assert output.count("ok: 28 kernels") == output.count("ok: the loss per word went") == 4
    assert "the same parameters, bit for bit" in output
    rows = speed_rows(output)
    settings = ["fp32, graphs off", "fp32, graphs on", "tf32, graphs on", "bf16, graphs on"]
    assert [row[0] for row in rows] == [setting for setting in settings for _ in range(2)]
    for _, _, speed, by_nvml, by_events in rows:
        assert int(speed) > 0
        assert by_nvml == "42%"
        assert int(by_events) <= 100
    assert output.endswith("All checks passed.\n")


def test_an_older_gpu_is_checked_only_in_fp32(driver: Path, emulator: dict[str, str]) -> None:
    output = output_of(run(driver, "--tiny", env={**emulator, "CUDA_EMULATOR_ARCH": "75"}))
    assert {row[0] for row in speed_rows(output)} == {"fp32, graphs off", "fp32, graphs on"}
    assert {row[3] for row in speed_rows(output)} == {"-"}


def test_a_failing_gpu_fails_the_check(driver: Path, emulator: dict[str, str]) -> None:
    env = {**emulator, "CUDA_EMULATOR_ARCH": "75", "CUDA_EMULATOR_FAIL": "cudaGraphLaunch:3"}
    output = output_of(run(driver, "--tiny", env=env), 1)
    assert "FAILED: cudaGraphLaunch failed" in output
    assert speed_rows(output) == []


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("CUDA_VISIBLE_DEVICES", "", 'CUDA_VISIBLE_DEVICES="" leaves no GPU'),
        ("CUDA_EMULATOR_DRIVER", "11000", "driver"),
        ("PEERTRAIN_MODULE_PATH", "/nowhere", "/nowhere/libpeertrain_cuda.so"),
    ],
)
def test_the_driver_refuses_a_gpu_that_it_cannot_use(
    driver: Path, emulator: dict[str, str], name: str, value: str, cause: str
) -> None:
    assert_refused(run(driver, "--tiny", env={**emulator, name: value}), cause)


def test_without_a_gpu_nothing_more_is_built(tmp_path: Path) -> None:
    env = {"PEERTRAIN_BUILD": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    if shutil.which("cmake") is None or shutil.which("c++") is None:
        pytest.skip("needs cmake and c++ in PATH")
    assert_refused(run(ROOT / "dev", "gpu-check", env=env), "GPU")
    assert [path.name for path in (tmp_path / "gpu-check").iterdir()] == ["probe"]


def test_bad_arguments_and_bundles_are_refused(tmp_path: Path) -> None:
    if shutil.which("cmake") is None:
        pytest.skip("needs cmake in PATH")

    def check(*arguments: object) -> Result:
        return run(ROOT / "dev", "gpu-check", *arguments, env={"PEERTRAIN_BUILD": str(tmp_path)})

    bundle = tmp_path / "bundle.tar.gz"
    assert_refused(check("--fast"), "not '--fast'")
    assert_refused(check("--bundle"), "--bundle takes the file")
    assert_refused(check("--bundle", bundle), f"cannot read the bundle {bundle}")
    bundle.write_text("not an archive")
    assert_refused(check("--bundle", bundle), "is not a whole bundle")
    with tarfile.open(bundle, "w:gz") as archive:
        archive.add(ROOT / "LICENSE", "interface")
    assert_refused(check("--bundle", bundle), "was made from other sources")


@pytest.mark.full
def test_a_bare_machine_builds_the_check_and_runs_the_bundle(
    build_dir: Path, emulator: dict[str, str], tmp_path: Path
) -> None:
    tools = tmp_path / "tools"
    tools.mkdir()
    for tool in TOOLS:
        (tools / tool).symlink_to(shutil.which(tool) or pytest.skip(f"needs {tool} in PATH"))
    nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if nvcc is None:
        pytest.skip("needs nvcc in PATH")

    output_of(run(ROOT / "dev", "gpu-bundle", env={}, timeout=3000))
    bundle = shutil.move(build_dir / "peertrain-bundle.tar.gz", tmp_path / "a bundle.tar.gz")
    assert Path(bundle).stat().st_size < 50_000_000

    env = {**emulator, "PATH": str(tools), "CUDACXX": nvcc, "CUDA_EMULATOR_DEVICES": "2"}
    env["PEERTRAIN_BUILD"] = str(tmp_path / "build")
    result = run(ROOT / "dev", "gpu-check", "--tiny", "--bundle", bundle, env=env, timeout=3000)
    output = output_of(result)
    assert "All checks passed." in output
    assert "the built-in rules" in output + result.stderr
    assert "gpu 1 (Emulated GPU" in output
    assert "EMULATED: the speeds mean nothing" in output
    assert len(set(re.findall(r"^ +[12] +\d+  ([0-9a-f]{64})$", output, re.MULTILINE))) == 1
    assert output.endswith("One worker and two gave the same parameters.\n")

    folder = tmp_path / "build" / "gpu-check"
    dependencies = " ".join(path.read_text() for path in (folder / "check").rglob("*.o.d"))
    assert "kernel_checks.cc" in dependencies and "cublas_v2.h" in dependencies
    nested = {os.path.normpath(path) for path in re.findall(r"/usr/include/\S+/\S+", dependencies)}
    assert {path for path in nested if not SYSTEM_HEADERS.match(path)} == set()

    modules = list((folder / "check" / "lib" / "peertrain").iterdir())
    assert len(modules) == 2
    for built in [folder / "check" / "bin" / "gpu_check", *modules]:
        for name in libraries_of(built):
            assert SYSTEM_LIBRARIES.match(name) or name.startswith("libcublas"), name
    for program in (folder / "bundle" / "bin").iterdir():
        for name, path in libraries_of(program, folder / "bundle" / "lib").items():
            assert SYSTEM_LIBRARIES.match(name) or path.startswith(str(folder)), path
