"""libpeertrain as its users meet it: linked into a binary of their own."""

import pytest
from package_support import loaded_module, run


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


def test_the_shared_library_finds_the_builds_cuda_module(bin_dir, emulator, tmp_path):
    module = loaded_module([bin_dir / "cuda_softmax_regression"], emulator, tmp_path)
    assert module == bin_dir.parent / "lib/peertrain/libpeertrain_cuda.so"
