"""Jobs under a real slurmctld, with a slurmd on each of three hosts."""

import os
import signal

import pytest
from cluster_support import (
    ROOT,
    WATCH,
    Cluster,
    hash_in,
    ner_arguments,
    on_one_host,
    printed_hash,
    workers_in,
)
from slurm_support import Slurm

pytestmark = pytest.mark.full

SCRIPT = ROOT / "examples" / "slurm" / "train.sbatch"
STEPS = 2000
LONG = ("--vars.width", 16, "--training.max_steps", STEPS, "--training.patience", 0)
SAVED = r"the job was stopped, with a checkpoint"


@pytest.fixture(scope="module")
def daemons(bin_dir):
    with Cluster(3, bin_dir) as cluster:
        # A test may freeze a worker for as long as it takes.
        cluster.launcher.env["PEERTRAIN_HEARTBEAT"] = "30"
        yield Slurm(cluster)


@pytest.fixture
def slurm(daemons):
    yield daemons
    daemons.clear()


@pytest.fixture(scope="module")
def long_hash(bin_dir, tmp_path_factory):
    output = tmp_path_factory.mktemp("long")
    on_one_host(bin_dir, "peertrain", "train", *ner_arguments(output), *LONG)
    return hash_in(output)


def test_the_trainer_ends_as_on_one_host(slurm, bin_dir, tmp_path):
    on_one_host(bin_dir, "peertrain", "train", *ner_arguments(tmp_path / "alone"))
    run = slurm.srun("-N3", "-n4", "peertrain", "train", *ner_arguments(tmp_path / "out"))
    run.finish()
    assert [host for _, host in workers_in(run)] == ["host1", "host1", "host2", "host3"]
    assert hash_in(tmp_path / "out") == hash_in(tmp_path / "alone")
    assert run.find("warning|0.0.0.0") == []
    assert list((slurm.cluster.home / ".peertrain").iterdir()) == []


@pytest.mark.parametrize("layout", ["-N3 -n5", "-N2 -n4 -m cyclic", "-N1 -n2", "-n1"])
def test_a_program_of_ones_own_ends_as_on_one_host(slurm, bin_dir, layout):
    run = slurm.srun(*layout.split(), "softmax_regression")
    run.finish()
    assert printed_hash(run) == printed_hash(on_one_host(bin_dir, "softmax_regression"))


def test_the_interface_and_the_ports_are_kept_to(slurm, steady, undisturbed):
    env = {"PEERTRAIN_INTERFACE": "ib0,cable", "PEERTRAIN_PORT_RANGE": "7000-7002"}
    run = slurm.srun("-N2", "-n4", steady.program, steady.folder, env=env)
    steady.await_batch(run)
    sockets = [line.split() for line in slurm.ask("ss", "-Hltnp") if "steady_worker" in line]
    assert sorted(words[3].replace("[::ffff:", "").replace("]", "") for words in sockets) == [
        f"{slurm.cluster.network.address(1)}:{port}" for port in (7000, 7001, 7002)
    ]
    assert steady.finish(run) == undisturbed


def test_with_an_address_the_hosts_need_no_shared_folder(slurm, bin_dir, tmp_path):
    env = {"PEERTRAIN_COORDINATOR": "host1:7070", "PEERTRAIN_CREDENTIALS": tmp_path / "key"}
    run = slurm.srun("-N3", "-n4", "softmax_regression", env=env | {"HOME": "/nonexistent"})
    run.finish()
    assert printed_hash(run) == printed_hash(on_one_host(bin_dir, "softmax_regression"))


def test_what_only_rank_0_refuses_ends_all(slurm, tmp_path):
    (tmp_path / "summary.json").touch()
    run = slurm.srun("-N2", "-n3", "peertrain", "train", *ner_arguments(tmp_path))
    run.finish(2)
    assert len(run.find("error: .*give --overwrite")) == 1
    assert len(run.find("error: .*rank 0")) == 2


def test_a_nodes_tasks_take_its_gpus_in_turn(slurm, emulator, tmp_path):
    tiny = ("--vars.width", 16, "--training.max_steps", 4, "--corpora.dev.limit", 4)
    train = ["peertrain", "train", *ner_arguments(tmp_path), *tiny]
    run = slurm.srun("-N2", "-n4", *train, env=emulator | {"CUDA_EMULATOR_DEVICES": "2"})
    run.finish()
    assert workers_in(run) == [(f"gpu {id}", f"host{host}") for host in (1, 2) for id in (0, 1)]


def without(rank, program):
    return ["-N3", "-n4", "sh", "-c", f'[ "$SLURM_PROCID" = {rank} ] || exec {program}']


def test_a_rank_that_never_arrives_is_named(slurm):
    run = slurm.srun(*without(2, "minimal"), env={"PEERTRAIN_JOIN_TIMEOUT": "4"})
    run.finish(1)
    address = run.wait_for(WATCH)[1]
    assert address.startswith("host1:")
    assert run.find(f"error: timed out waiting for rank 2 on host2 to join at {address}$")


def test_a_rank_0_that_never_arrives_is_named(slurm):
    run = slurm.srun(*without(0, "minimal"), env={"PEERTRAIN_JOIN_TIMEOUT": "0.5"})
    run.finish(1)
    assert run.find(r"error: rank 3 on host3 has not met rank 0 on host1: .*/\.peertrain/srun-")


def test_what_rank_0_prints_lets_another_host_watch_and_join(slurm, steady, undisturbed):
    run = slurm.srun("-N2", "-n2", steady.program, steady.folder)
    address, credentials = run.wait_for(WATCH).groups()
    steady.await_batch(run)
    status = slurm.cluster.run(
        3, "peertrain-launch", "--status", address, "--credentials", credentials
    )
    assert status.find(r"\b1 +host2\b"), status.story()

    joining = ["--join", address, "--credentials", credentials, "--workers", 1]
    guest = slurm.cluster.start(3, "peertrain-launch", *joining, *steady.command())
    steady.await_batch(guest, workers=3)
    assert steady.finish(run, guest) == undisturbed


def submit(slurm, tmp_path):
    """Returns in mid-run, with rank 3 frozen so that the job stays there."""
    config, _, output, *options = ner_arguments(tmp_path / "out")
    job, log = slurm.sbatch(tmp_path / "log", SCRIPT, config, output, *options, *LONG)
    log.wait_for("Resumed +from the beginning")
    worker = slurm.cluster.workers("SLURM_PROCID")[3]
    metrics = tmp_path / "out" / "metrics.jsonl"
    slurm.wait_until(lambda: metrics.exists() and metrics.read_text().count("\n") >= 2)
    os.kill(worker, signal.SIGSTOP)
    return job, log, worker


def check_resumes(slurm, job, log):
    log.wait_for(SAVED)
    batch = int(log.wait_for(r"Resumed +from batch ([\d,]+)", log.at)[1].replace(",", ""))
    assert 0 < batch < STEPS
    assert slurm.outcome(job) == ("COMPLETED", 1)


def test_the_example_resumes_after_a_requeue(slurm, long_hash, tmp_path):
    job, log, _ = submit(slurm, tmp_path)
    # Slurm sends SIGCONT before SIGTERM.
    slurm.ask("scontrol", "requeue", job)
    check_resumes(slurm, job, log)
    assert hash_in(tmp_path / "out") == long_hash


def test_the_example_goes_on_when_a_worker_is_killed(slurm, long_hash, tmp_path):
    job, log, worker = submit(slurm, tmp_path)
    os.kill(worker, signal.SIGKILL)
    log.wait_for("the job goes on with 3 workers")
    assert slurm.outcome(job) == ("COMPLETED", 0)
    assert hash_in(tmp_path / "out") == long_hash


def test_the_example_requeues_itself_when_all_workers_are_killed(slurm, long_hash, tmp_path):
    job, log, _ = submit(slurm, tmp_path)
    for worker in slurm.cluster.workers("SLURM_PROCID").values():
        os.kill(worker, signal.SIGKILL)
    log.wait_for(r"Resumed +from batch")
    assert slurm.outcome(job) == ("COMPLETED", 1)
    assert hash_in(tmp_path / "out") == long_hash


def test_the_example_requeues_itself_at_the_signal_for_the_time_limit(slurm, long_hash, tmp_path):
    job, log, worker = submit(slurm, tmp_path)
    # Like --signal, this reaches the tasks and not the script.
    slurm.ask("scancel", "--signal=TERM", f"{job}.0")
    os.kill(worker, signal.SIGCONT)
    check_resumes(slurm, job, log)
    assert hash_in(tmp_path / "out") == long_hash


def test_the_example_saves_and_stays_away_when_it_is_cancelled(slurm, tmp_path):
    job, log, _ = submit(slurm, tmp_path)
    slurm.ask("scancel", job)
    log.wait_for(SAVED)
    assert slurm.outcome(job) == ("CANCELLED", 0)


def test_the_example_does_not_retry_bad_input(slurm, tmp_path):
    job, log = slurm.sbatch(tmp_path / "log", SCRIPT, "missing.cfg", tmp_path / "out")
    log.wait_for("error: .*missing.cfg")
    assert slurm.outcome(job) == ("FAILED", 0)
