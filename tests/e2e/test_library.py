"""libpeertrain as its users meet it: linked into a binary of their own."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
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


def test_the_example_builds_against_the_installed_package(bin_dir, tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run("cmake", "--install", bin_dir.parent, "--prefix", prefix)
    run("cmake", "-S", ROOT / "examples", "-B", build, "-G", "Ninja", f"-Dpeertrain_ROOT={prefix}")
    run("cmake", "--build", build)
    output = run(
        prefix / "bin/peertrain-launch", "--workers", 2, "--", build / "softmax_regression"
    )
    assert loss_and_hash(output)[0] < 0.2
