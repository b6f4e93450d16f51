"""Jobs under the real mpirun and torchrun, with two workers on each of two hosts."""

import signal

import pytest
from cluster_support import (
    WATCH,
    Cluster,
    hash_in,
    need,
    ner_arguments,
    on_one_host,
    printed_hash,
    workers_in,
)
from fault_support import checkpoint_position

pytestmark = pytest.mark.full


class Mpirun:
    rank_variable = "OMPI_COMM_WORLD_RANK"

    def __init__(self, cluster):
        need("mpirun")
        self.cluster = cluster
        # In the place of ssh, which is given a host and a command.
        self.agent = cluster.folder / "agent"
        self.agent.write_text(
            f'#!/bin/sh\nto=$1\nshift\nexec {cluster.folder}/$to/enter sh -c "$*"\n'
        )
        self.agent.chmod(0o755)

    def start(self, *command, hosts=2, env=None):
        """Returns the engine's processes. The first shows rank 0's output."""
        slots = ",".join(f"host{host + 1}:2" for host in range(hosts))
        options = ["--allow-run-as-root", "--bind-to", "none", "--host", slots, "-np", 2 * hosts]
        options += ["--mca", "plm_rsh_agent", self.agent]
        return [self.cluster.start(1, "mpirun", *options, *command, env=env)]


class Torchrun:
    rank_variable = "RANK"

    def __init__(self, cluster):
        need("torchrun")
        self.cluster = cluster

    def start(self, *command, hosts=2, env=None):
        options = ["--nnodes", hosts, "--nproc-per-node", 2, "--monitor-interval", 0.2]
        options += ["--standalone" if hosts == 1 else "--master-addr=host1", "--no-python"]
        return [
            self.cluster.start(
                node + 1, "torchrun", "--node-rank", node, *options, *command, env=env
            )
            for node in range(hosts)
        ]


@pytest.fixture(params=[Mpirun, Torchrun])
def engine(request, bin_dir):
    with Cluster(2, bin_dir) as cluster:
        yield request.param(cluster)


def finish(runs):
    for run in runs:
        run.finish()
    return runs[0]


def test_the_trainer_ends_as_on_one_host(engine, bin_dir, tmp_path):
    on_one_host(bin_dir, "peertrain", "train", *ner_arguments(tmp_path / "alone"))
    run = finish(engine.start("peertrain", "train", *ner_arguments(tmp_path / "out")))
    assert [host for _, host in workers_in(run)] == ["host1", "host1", "host2", "host2"]
    assert hash_in(tmp_path / "out") == hash_in(tmp_path / "alone")


@pytest.mark.parametrize("hosts", [1, 2])
def test_a_program_of_ones_own_ends_as_on_one_host(engine, bin_dir, hosts):
    run = finish(engine.start("softmax_regression", hosts=hosts))
    assert printed_hash(run) == printed_hash(on_one_host(bin_dir, "softmax_regression"))
    assert run.wait_for(WATCH)[1].startswith("127.0.0.1:" if hosts == 1 else "host1:")


def test_a_hosts_workers_take_its_gpus_in_turn(engine, emulator, tmp_path):
    tiny = ("--vars.width", 16, "--training.max_steps", 4, "--corpora.dev.limit", 4)
    train = ["peertrain", "train", *ner_arguments(tmp_path), *tiny]
    run = finish(engine.start(*train, env=emulator | {"CUDA_EMULATOR_DEVICES": "2"}))
    assert workers_in(run) == [(f"gpu {id}", f"host{host}") for host in (1, 2) for id in (0, 1)]


def test_a_rank_that_never_arrives_is_named(engine):
    script = f'[ "${engine.rank_variable}" = 3 ] || exec minimal'
    run, *_ = engine.start("sh", "-c", script, env={"PEERTRAIN_JOIN_TIMEOUT": "4"})
    run.finish(1)
    address = run.wait_for(WATCH)[1]
    assert address.startswith("host1:")
    assert run.find(f"error: timed out waiting for rank 3 to join at {address}$")


def test_sigterm_saves_first(engine, steady, undisturbed):
    command = [steady.program, steady.folder, "start=resume"]
    # A busy machine may need more than mpirun's one second to save.
    runs = engine.start(*command, env={"OMPI_MCA_odls_base_sigkill_timeout": "3"})
    reached = steady.await_batch(runs[0], 48)
    for run in runs:
        run.process.send_signal(signal.SIGTERM)
    for run in runs:
        run.finish(1)
    assert runs[0].find("the job was stopped, with a checkpoint"), runs[0].story()
    saved = checkpoint_position(steady.folder / "checkpoints")
    assert saved >= reached - 4

    steady.hurry()
    runs = engine.start(*command)
    assert steady.finish(*runs) == undisturbed
    assert runs[0].find(f"restored at {saved} as 0 of 4")
