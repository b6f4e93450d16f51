"""Which GPU each worker takes, and what is refused, on emulated GPUs."""

import json
import os
import re
import shutil
import subprocess

import pytest
from launch_support import PATIENCE, Launcher

CPU_HINT = "; or choose the CPU with --gpus none"


@pytest.fixture
def four_gpus(emulator, tmp_path):
    counts = tmp_path / "counts"
    counts.mkdir()
    return emulator | {"CUDA_EMULATOR_DEVICES": "4", "CUDA_EMULATOR_COUNTS": str(counts)}


def contexts(tmp_path):
    """The GPUs, numbered as without CUDA_VISIBLE_DEVICES, of each process that opened any."""
    opened = (json.loads(path.read_text())["contexts"] for path in tmp_path.glob("counts/*.json"))
    return sorted(filter(None, opened))


def devices(result):
    """What the self-check says of each rank."""
    assert result.returncode == 0, result.stderr
    return re.findall(r"rank \d+: [^,]*, (.*), \d+ threads?, ", result.stdout)


def emulated(*ids):
    return [f"gpu {id} (Emulated GPU)" for id in ids]


def refusal(result):
    """The one line of a run that was refused."""
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    return line


def uuids(launcher, env):
    """Those of all visible GPUs, which the refusal of an unknown one lists."""
    line = refusal(launcher.run("-w1", "--gpus", "MIG-0", env=env))
    return re.findall(r"GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", line)


@pytest.mark.parametrize(
    ("options", "env", "taken"),
    [
        ("", {}, [0, 1, 2, 3]),
        ("--gpus all", {}, [0, 1, 2, 3]),
        ("--gpus 3,1", {}, [3, 1]),
        ("--gpus 2+", {}, [2, 3]),
        ("", {"PEERTRAIN_GPUS": "2,1"}, [2, 1]),
        ("--gpus 3", {"PEERTRAIN_GPUS": "none"}, [3]),
    ],
)
def test_each_worker_opens_its_own_gpu_and_no_other(
    launcher, four_gpus, tmp_path, options, env, taken
):
    result = launcher.run("-w", len(taken), *options.split(), env=four_gpus | env)
    assert devices(result) == emulated(*taken)
    assert result.stderr == ""
    assert contexts(tmp_path) == [[id] for id in sorted(taken)]


def test_ids_count_within_cuda_visible_devices(launcher, four_gpus, tmp_path):
    env = four_gpus | {"CUDA_VISIBLE_DEVICES": f"0,{uuids(launcher, four_gpus)[3]}"}
    assert devices(launcher.run("-w1", "--gpus", 1, env=env)) == emulated(1)
    assert contexts(tmp_path) == [[3]]
    assert "there is no GPU 3" in refusal(launcher.run("-w1", "--gpus", 3, env=env))


def test_the_list_takes_uuids(launcher, four_gpus):
    known = uuids(launcher, four_gpus)
    result = launcher.run("-w2", "--gpus", f"{known[2]},{known[1][:12]}", env=four_gpus)
    assert devices(result) == emulated(2, 1)
    twice = launcher.run("-w2", "--gpus", f"{known[2]},2", env=four_gpus)
    assert "GPU 2 stands twice" in refusal(twice)


@pytest.mark.parametrize(
    ("options", "taken", "warning"),
    [
        ("--gpus 1,2", [1, 2, 1], "3 workers share 2 GPUs"),
        ("", [0, 1], "2 of 4 GPUs are idle: 4 workers would use them all"),
    ],
)
def test_shared_and_idle_gpus_get_one_warning(launcher, four_gpus, options, taken, warning):
    result = launcher.run("-w", len(taken), *options.split(), env=four_gpus)
    assert devices(result) == emulated(*taken)
    [line] = result.stderr.splitlines()
    assert f"warning: {warning}" in line


@pytest.mark.parametrize(
    ("options", "env", "cause"),
    [
        ("--gpus 0,4", {}, "there is no GPU 4: the 4 visible GPUs are 0 to 3"),
        ("--gpus 4+", {}, "there is no GPU 4"),
        ("--gpus=1,1", {}, "GPU 1 stands twice"),
        ("", {"PEERTRAIN_GPUS": "7"}, "there is no GPU 7"),
        ("", {"PEERTRAIN_GPUS": "0 1"}, 'in PEERTRAIN_GPUS, "0 1" is not a list'),
        ("--gpus all", {"CUDA_VISIBLE_DEVICES": ""}, 'CUDA_VISIBLE_DEVICES="" leaves no GPU'),
        ("--gpus 0", {"CUDA_VISIBLE_DEVICES": "1,1"}, "name each GPU once in CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_bad_list_is_refused_before_any_worker_starts(launcher, four_gpus, options, env, cause):
    result = launcher.run("-w2", *options.split(), "--", "echo", "started", env=four_gpus | env)
    assert refusal(result).startswith("error: ")
    assert cause in result.stderr


def test_an_empty_list_is_refused(launcher):
    assert "--gpus is empty" in refusal(launcher.run("-w1", "--gpus", ""))


@pytest.mark.parametrize("options", ["", "--gpus 0,1"])
@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"CUDA_EMULATOR_DRIVER": "11080"}, "driver is too old: it runs CUDA 11.8"),
        ({"CUDA_EMULATOR_ARCH": "60"}, "no code for sm_60"),
        ({"CUDA_EMULATOR_FAIL": "cuInit"}, "driver does not work (cuInit failed with error 999"),
        ({"PEERTRAIN_MODULE_PATH": "/nonexistent"}, "build peertrain with the CUDA toolkit"),
    ],
)
def test_a_gpu_that_cannot_be_used_never_means_the_cpu(launcher, four_gpus, options, env, cause):
    result = launcher.run("-w2", *options.split(), env=four_gpus | env)
    assert result.returncode == 2
    assert cause in result.stderr
    assert CPU_HINT in result.stderr


def test_a_missing_cublas_is_named(launcher, emulator, tmp_path):
    def link(library, *options):
        command = ["c++", "-shared", "-o", library, *options, "-x", "c++", "/dev/null"]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=PATIENCE)

    link("libcublas.so.99")
    link("libpeertrain_cuda.so", "-Wl,--no-as-needed", "libcublas.so.99")
    result = launcher.run("-w1", env=emulator | {"PEERTRAIN_MODULE_PATH": str(tmp_path)})
    assert result.returncode == 2
    assert "cuBLAS cannot be loaded (libcublas.so.99" in result.stderr
    assert CPU_HINT in result.stderr


def test_the_self_check_runs_kernels_on_the_gpu(launcher, emulator):
    result = launcher.run("-w1", env=emulator | {"CUDA_EMULATOR_FAIL": "cudaMemcpyAsync:3"})
    assert result.returncode == 1
    assert "cudaMemcpyAsync failed" in result.stderr


def test_a_program_for_the_cpu_does_not_ignore_the_flag(launcher, emulator, bin_dir):
    program = bin_dir / "softmax_regression"
    result = launcher.run("-w1", "--gpus", 0, "--", program, env=emulator)
    assert "this program trains on the CPU" in refusal(result)
    assert launcher.run("-w1", "--", program, env=emulator).returncode == 0


@pytest.mark.parametrize(
    ("options", "env", "device", "expected"),
    [
        ("--gpus none", {}, "cpu (the CPU was asked for)", set()),
        (
            "",
            {"CUDA_VISIBLE_DEVICES": ""},
            'cpu (CUDA_VISIBLE_DEVICES="" leaves no GPU)',
            {"libcuda"},
        ),
        ("", {}, "gpu 0 (Emulated GPU)", {"libcuda", "libpeertrain_cuda"}),
    ],
)
def test_a_cpu_worker_loads_no_module_and_no_cublas(
    launcher, emulator, tmp_path, options, env, device, expected
):
    trace = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "trace")}
    assert devices(launcher.run("-w1", *options.split(), env=emulator | env | trace)) == [device]
    traces = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    assert set(re.findall(r"calling init: .*/(lib\w*cu(?:da|blas)\w*)\.so", traces)) == expected


@pytest.mark.parametrize(
    ("arguments", "bound"),
    [
        ("x.cfg", False),
        ("--gpus 0,1 x.cfg", False),
        ("x.cfg --gpu-id 0", False),
        ("--gpus none x.cfg", True),
        ("x.cfg --gpu-id -1", True),
        ("x.cfg --gpus=none", True),
    ],
)
def test_only_cpu_workers_are_bound_to_cores(bin_dir, four_gpus, tmp_path, arguments, bound):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        pytest.skip("needs 2 cores")
    (tmp_path / "x.cfg").touch()
    trainer = tmp_path / "peertrain"
    trainer.write_text("#!/bin/sh\nexec env -u OMP_NUM_THREADS nproc\n")
    trainer.chmod(0o755)
    with Launcher(shutil.copy(bin_dir / "peertrain-launch", tmp_path)) as launcher:
        result = launcher.run(
            *["-w2", *arguments.split()],
            cwd=tmp_path,
            env=four_gpus,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
    assert sorted(result.stdout.splitlines()) == [f"[{r}] {1 if bound else 2}" for r in (0, 1)]
