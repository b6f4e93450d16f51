"""`peertrain doctor`, without a GPU and on emulated ones."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def doctor(bin_dir):
    def run(*arguments, env=None):
        command = [bin_dir / "peertrain", "doctor", *arguments]
        env = os.environ | (env or {})
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)

    return run


def precisions(result):
    """Those in which all of the layers' kernels passed, in the order of the output."""
    lines = re.finditer(r"layers in (\w+): ([1-9]\d*) of \2 kernels passed", result.stdout)
    return [line[1] for line in lines]


def test_a_machine_without_a_gpu_passes(doctor):
    result = doctor()
    assert (result.returncode, result.stderr) == (0, "")
    assert re.match(
        r"cpu +\S+ instructions, \d+ usable cores?, [\d.]+ \w+ of memory", result.stdout
    )
    assert re.search(r"gpus +none: .+; to use one, .+", result.stdout)
    assert precisions(result) == ["fp32"]
    assert result.stdout.endswith("no problem found\n")


def test_avx512_can_be_turned_off(doctor):
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX2")
    result = doctor("--gpus", "none", env={"PEERTRAIN_AVX512": "0"})
    assert result.stdout.startswith("cpu      AVX2 instructions")
    assert precisions(result) == ["fp32"]

    refused = doctor(env={"PEERTRAIN_AVX512": "no"})
    assert refused.returncode == 2
    assert 'PEERTRAIN_AVX512 is "no": set it to 0 or 1' in refused.stderr


def test_the_gpu_that_is_named_is_checked_in_each_precision(doctor, emulator):
    result = doctor("--gpus", "1", env=emulator | {"CUDA_EMULATOR_DEVICES": "2"})
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"driver +runs CUDA up to 1\d\.\d\n", result.stdout)
    assert re.findall(r"gpu (\d) +Emulated GPU, sm_90, .* of memory", result.stdout) == ["0", "1"]
    assert re.findall(r"using +gpu (\d) .* runtime of CUDA 1\d\.\d", result.stdout) == ["1"]
    assert precisions(result) == ["fp32", "fp32", "tf32", "bf16"]


def test_all_gpus_are_checked_but_only_in_the_precisions_that_they_have(doctor, emulator):
    result = doctor(env=emulator | {"CUDA_EMULATOR_DEVICES": "2", "CUDA_EMULATOR_ARCH": "75"})
    assert (result.returncode, result.stderr) == (0, "")
    assert re.findall(r"using +gpu (\d)", result.stdout) == ["0", "1"]
    assert precisions(result) == ["fp32"] * 3
    assert "layers in bf16: not on this GPU" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        ([], {"CUDA_EMULATOR_DRIVER": "11080"}, "update the driver"),
        ([], {"CUDA_EMULATOR_FAIL": "cuInit"}, "reinstall the driver"),
        ([], {"PEERTRAIN_MODULE_PATH": "/nonexistent"}, "-DPEERTRAIN_CUDA=ON"),
        (["--gpus", "all"], {"CUDA_VISIBLE_DEVICES": ""}, "a GPU was asked for"),
        (["--gpus", "1"], {}, "there is no GPU 1"),
    ],
)
def test_a_problem_fails_with_its_mend(doctor, emulator, arguments, env, cause):
    result = doctor(*arguments, env=emulator | env)
    assert result.returncode == 2
    assert result.stdout.count("PROBLEM") == 1
    assert cause in result.stderr


def test_a_missing_layers_module_is_a_problem(doctor, emulator, tmp_path):
    shutil.copy(Path(emulator["PEERTRAIN_MODULE_PATH"], "libpeertrain_cuda.so"), tmp_path)
    result = doctor(env=emulator | {"PEERTRAIN_MODULE_PATH": str(tmp_path)})
    assert result.returncode == 2
    assert "the layers' CUDA module cannot be loaded" in result.stderr


@pytest.mark.parametrize("call", ["cudaMemcpyAsync", "cublasGemmEx"])
def test_a_failed_call_is_named_and_fails_with_status_1(doctor, emulator, call):
    result = doctor(env=emulator | {"CUDA_EMULATOR_ARCH": "75", "CUDA_EMULATOR_FAIL": f"{call}:3"})
    assert result.returncode == 1
    assert f"{call} failed" in result.stderr
    assert result.stdout.count("PROBLEM") == 1


def test_the_cpu_can_be_checked_alone(doctor, emulator):
    result = doctor("--gpus", "none", env=emulator | {"CUDA_EMULATOR_FAIL": "cuInit"})
    assert result.returncode == 0
    assert precisions(result) == ["fp32"]
