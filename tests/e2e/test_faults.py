"""Whatever befalls `peertrain train`, its parameters, best model and metrics are the same."""

import os
import re
import shutil
import signal
import zlib

import pytest
from fault_support import Run, checkpoint_position, environment_of
from launch_support import Launcher, wait_until
from network_support import Network
from train_fault_support import BATCH, ROLLBACK, ROW, STEPS, Training

full = pytest.mark.full


@pytest.fixture
def job(launcher, bin_dir, sample, tmp_path):
    return Training(launcher, bin_dir, sample, tmp_path / "out")


@pytest.fixture(scope="module")
def undisturbed(bin_dir, sample, tmp_path_factory):
    with Launcher(bin_dir / "peertrain-launch") as launcher:
        job = Training(launcher, bin_dir, sample, tmp_path_factory.mktemp("undisturbed"))
        job.launch()
        result = job.finish()
    assert job.trainer.summary()["rollbacks"] == 0
    assert len(result["metrics"]) == 20 and result["best"]
    return result


def strike(job, number, *ranks, workers_after=4):
    """Returns where the job went back to."""
    since = job.run.now()
    job.run.strike(number, *ranks)
    return job.await_recovery(workers_after, since)


def await_checkpoint(job):
    wait_until(lambda: checkpoint_position(job.output / "checkpoint") > 0)


@pytest.mark.parametrize("rank", [0, *(pytest.param(rank, marks=full) for rank in (1, 2, 3))])
def test_a_kill(job, undisturbed, rank):
    run = job.start(brake=(rank + 1) % 4)
    assert strike(job, signal.SIGKILL, rank) > 0
    assert job.finish() == undisturbed
    assert run.find(f"^rank {rank} was killed by SIGKILL .*; replacing it")
    assert not run.find("no snapshot is whole")


@full
def test_two_kills_at_once_that_leave_a_copy_of_each(job, undisturbed):
    run = job.start()
    assert strike(job, signal.SIGKILL, 0, 2) > 0
    assert job.finish() == undisturbed
    assert not run.find("no snapshot is whole")


@pytest.mark.parametrize("ranks", [(0, 1), pytest.param((1, 2), marks=full)])
def test_two_kills_at_once_that_lose_an_owner_and_its_copy(job, undisturbed, ranks):
    run = job.start("--checkpoint-every", 0.2)
    await_checkpoint(job)
    assert strike(job, signal.SIGKILL, *ranks) > 0
    assert job.finish() == undisturbed
    assert run.find("of its checkpoint, since no snapshot is whole")


@full
def test_the_same_before_any_checkpoint(job, undisturbed):
    job.start()
    assert strike(job, signal.SIGKILL, 1, 2) == 0
    assert job.finish() == undisturbed


def is_saving_a_model(job):
    return job.has(".peertrain-writer-*/model-*")


def is_saving_a_checkpoint(job):
    return job.has("checkpoint/.peertrain-writer-*/draft")


@pytest.mark.parametrize(
    ("rank", "moment"),
    [
        (0, is_saving_a_model),
        pytest.param(0, is_saving_a_checkpoint, marks=full),
        pytest.param(0, bool, marks=full, id="0-any"),
        pytest.param(2, bool, marks=full, id="2-any"),
    ],
)
def test_a_freeze_and_a_later_thaw(job, undisturbed, rank, moment):
    run = job.start("--heartbeat", 2, "--checkpoint-every", 0.05)
    job.freeze_while(rank, lambda: moment(job))
    position = job.await_recovery(3, since=run.now())
    assert position > 0
    # The next writer has saved a model by then.
    job.await_batch(position + 84, since=run.at)
    strike(job, signal.SIGCONT, rank)
    assert job.finish() == undisturbed
    assert run.own_lines() == []


@full
def test_a_kill_during_recovery(job, undisturbed):
    run = job.start("--heartbeat", 60)
    since = run.now()
    # The others cannot regroup without this one.
    job.freeze_while(2, lambda: True)
    run.strike(signal.SIGKILL, 0)
    run.wait_for("^rank 0 was killed")
    run.strike(signal.SIGKILL, 2)
    assert job.await_recovery(4, since) > 0
    assert job.finish() == undisturbed
    assert re.search("rank 0 was lost, and rank 2 was lost", run.find(ROLLBACK)[0].string)


@pytest.mark.parametrize("rank", [0, pytest.param(2, marks=full)])
def test_a_kill_during_an_evaluation(launcher, bin_dir, sample, tmp_path, rank):
    dev = tmp_path / "dev"
    dev.mkdir()
    for copy in range(16):
        shutil.copy(sample / "train.spacy", dev / f"{copy}.spacy")
    settings = ["--paths.dev", dev, "--corpora.dev.limit", 0, "--training.max_steps", 80]
    calm, job = (Training(launcher, bin_dir, sample, tmp_path / name, *settings) for name in "ab")
    calm.launch()
    undisturbed = calm.finish()

    run = job.launch("--snapshot-every", 0)
    wait_until(lambda: len(run.workers()) == 4)
    # Rank 0 makes its staging folder just before it scores, and the metrics' file just after.
    job.freeze_while(rank, lambda: job.has(".peertrain-writer-*") and not job.has("metrics.jsonl"))
    run.strike(signal.SIGKILL, rank)
    assert 0 < int(run.wait_for(ROLLBACK)[2]) <= 40
    assert not any(re.search(ROW, line) for line in run.lines[: run.at])
    assert job.finish() == undisturbed
    assert len(run.find(ROW)) >= 2


@pytest.mark.parametrize(
    "moment", [is_saving_a_model, pytest.param(is_saving_a_checkpoint, marks=full)]
)
def test_a_kill_during_a_save(job, undisturbed, moment):
    job.start("--checkpoint-every", 0.05)
    job.freeze_while(0, lambda: moment(job))
    whole = job.trainer.run("evaluate", job.output / "model-best", job.trainer.sample / "dev.spacy")
    assert whole.returncode == 0, whole.stderr
    for checkpoint in (job.output / "checkpoint").glob("*.ckpt"):
        saved = checkpoint.read_bytes()
        floats = saved[36 + int.from_bytes(saved[16:24], "little") : -4]
        assert zlib.crc32(floats) == int.from_bytes(saved[-4:], "little")
    assert job.has("checkpoint/*.ckpt")
    assert strike(job, signal.SIGKILL, 0) > 0
    assert job.finish() == undisturbed
    assert not job.has("**/.peertrain-writer-*")


def test_a_join_and_a_leave_with_the_secret_kept(job, undisturbed):
    run = job.start()
    with open(environment_of(run.workers()[0])["PEERTRAIN_CREDENTIALS"]) as file:
        secret = re.search("secret (.+)", file.read())[1]
    since = run.now()
    joiner = Run(job.launcher, "--join", run.address(), "-w", 2, env=job.env, cwd="/")
    assert job.await_recovery(6, since) > 0
    joiner.wait_for(BATCH)
    assert strike(job, signal.SIGTERM, 0, workers_after=5) > 0
    assert job.finish(joiner) == undisturbed
    assert len(job.trainer.summary()["workers"]) == 5
    assert secret not in "".join(run.lines + joiner.lines)
    files = [path for path in job.output.rglob("*") if path.is_file()]
    assert not any(secret.encode() in path.read_bytes() for path in files)


@full
@pytest.mark.parametrize("ranks", [(2,), (0, 1)])
def test_sigterm_of_workers(job, undisturbed, ranks):
    run = job.start()
    assert strike(job, signal.SIGTERM, *ranks, workers_after=4 - len(ranks)) >= 96
    assert job.finish() == undisturbed
    assert len(run.find(r"^rank \d has left")) == len(ranks)
    assert not run.find("no snapshot is whole")


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=full)])
def test_the_end_of_the_whole_job_and_a_resume_on_three(job, undisturbed, number):
    # Ctrl-C must write a checkpoint of its own.
    run = job.start("--checkpoint-every", 0.2 if number == signal.SIGKILL else 1000)
    if number == signal.SIGKILL:
        await_checkpoint(job)
    os.killpg(run.process.pid, number)
    run.finish(-number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: job.launcher.processes() == [])
    assert not job.has("summary.json")

    run = job.launch("--resume", workers=3)
    assert 0 < int(run.wait_for(r"Resumed +from batch (\d+)")[1]) < STEPS
    assert job.finish() == undisturbed


def start_across(job, network, tmp_path, *counts):
    """Two workers on the first host. Returns the other hosts' launchers, once all train."""
    launcher = job.launcher
    secret = ["--credentials", tmp_path / "credentials"]
    job.launcher = network.on(1, launcher)
    options = ["--listen", network.address(1), "--heartbeat", 2, *secret]
    run = job.start(options=options, workers=2, brake=1)
    joining = ["--join", run.address(), "--max-restarts", 0, *secret]
    others = [
        Run(network.on(host, launcher), *joining, "-w", count, env=job.env)
        for host, count in enumerate(counts, start=2)
    ]
    job.await_recovery(4, since=0)
    job.await_batch(job.await_batch(since=run.at) + 24)
    return others


@full
def test_a_partition(job, undisturbed, tmp_path):
    with Network(hosts=2) as network:
        [away] = start_across(job, network, tmp_path, 2)
        since = job.run.now()
        network.disconnect(2)
        position = job.await_recovery(2, since)
        assert position > 0
        since, silent_since = job.run.at, away.now()
        job.await_batch(position + 44, since)
        assert away.find(BATCH, silent_since) == []
        network.connect(2)
        job.await_recovery(4, since)
        assert job.finish(away) == undisturbed


@full
def test_a_cut_between_two_workers(job, undisturbed, tmp_path):
    with Network(hosts=3) as network:
        others = start_across(job, network, tmp_path, 1, 1)
        since = job.run.now()
        network.cut(2, 3)
        assert job.await_recovery(3, since) > 0
        assert job.finish() == undisturbed
        assert sorted(run.process.wait(30) for run in others) == [0, 1]
        assert sum(len(run.find("this worker was evicted")) for run in others) == 1
