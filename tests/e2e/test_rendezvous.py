"""Workers that no launcher has started, on loopback. test_slurm.py and others have real engines."""

import contextlib
import json
import os
import signal
import socket

import pytest
from cluster_support import ROOT, WATCH
from fault_support import Run, checkpoint_position
from launch_support import wait_until


@pytest.fixture
def at_address(tmp_path):
    """Each rank's variables, as in a pod."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return lambda rank: {
        "PEERTRAIN_SERVE": "1",
        "PEERTRAIN_COORDINATOR": address,
        "PEERTRAIN_CREDENTIALS": str(tmp_path / "job.credentials"),
        "PEERTRAIN_WORKERS": "3",
        "PEERTRAIN_RANK": str(rank),
    }


@pytest.fixture
def in_folder(tmp_path):
    """The same, as torchrun sets them."""
    return lambda rank: {
        "PEERTRAIN_RENDEZVOUS": str(tmp_path / "meet"),
        "TORCHELASTIC_RUN_ID": "test",
        **dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], "3"),
        **dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)),
    }


@pytest.fixture(params=["at_address", "in_folder"])
def place(request):
    return request.getfixturevalue(request.param)


def start(steady, place, rank, *settings, **variables):
    env = place(rank) | {f"PEERTRAIN_{name}": str(value) for name, value in variables.items()}
    return Run(steady.launcher.like(steady.program, steady.folder), *settings, env=env)


def start_all(steady, place, *settings, **variables):
    """Rank 0 comes last."""
    return [start(steady, place, rank, *settings, **variables) for rank in (2, 1, 0)][::-1]


def open_once_read(pipe):
    opened = []

    def has_reader():
        with contextlib.suppress(OSError):
            opened.append(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
        return opened

    wait_until(has_reader)
    return os.fdopen(opened[0], "w")


def test_ranks_meet_and_one_that_is_started_again_rejoins(steady, place, undisturbed):
    runs = start_all(steady, place)
    steady.await_batch(runs[0], 24)
    runs[2].process.kill()
    runs[0].wait_for(r"restored at \d+ as 0 of 2")
    runs[2] = start(steady, place, 2)
    steady.await_batch(runs[2], workers=3)
    assert steady.finish(*runs) == undisturbed
    assert list(steady.folder.glob("meet/*")) == []


def test_sigterm_to_rank_0_saves_and_stops_all(steady, place, undisturbed):
    runs = start_all(steady, place, "start=resume")
    steady.await_batch(runs[0], 24)
    runs[0].process.send_signal(signal.SIGTERM)
    runs[0].finish(143)
    for run in runs:
        run.wait_for("the job was stopped, with a checkpoint")
        run.process.wait()
    saved = checkpoint_position(steady.folder / "checkpoints")
    assert saved > 0
    runs = start_all(steady, place, "start=resume")
    assert steady.finish(*runs) == undisturbed
    assert runs[0].find(f"restored at {saved} as 0 of 3")


def test_the_files_of_a_killed_job_do_no_harm(steady, in_folder, undisturbed):
    killed = start(steady, in_folder, 0)
    killed.wait_for(WATCH)
    killed.process.kill()
    killed.finish(-signal.SIGKILL)
    assert len(list(steady.folder.glob("meet/*"))) == 2
    lonely = start(steady, in_folder, 1, JOIN_TIMEOUT=0.2)
    lonely.finish(1)
    assert lonely.find(f"at {killed.wait_for(WATCH)[1]}: Connection refused")
    assert steady.finish(*start_all(steady, in_folder)) == undisturbed


def test_who_is_missing_is_named(steady, place):
    here = socket.gethostname()
    run = start(steady, place, 1, JOIN_TIMEOUT=0.2)
    run.finish(1)
    assert run.find(f"error: rank 1 on {here} has not met rank 0: ")
    run = start(steady, place, 0, JOIN_TIMEOUT=0.2)
    run.finish(1)
    assert run.find(f"error: timed out waiting for ranks 1, 2 to join at {run.wait_for(WATCH)[1]}")


def test_those_who_have_met_rank_0_do_not_wait_for_its_return(steady, in_folder, bin_dir, sample):
    """Or the trainer would wait for the 10 minutes that it gives ranks to read their data."""
    first = start(steady, in_folder, 0)
    config = steady.folder / "config.cfg"
    os.mkfifo(config)
    other = Run(
        steady.launcher.like(bin_dir / "peertrain"), "train", config, env=in_folder(1), cwd=ROOT
    )
    # It opens its config once it has met rank 0.
    with open_once_read(config) as pipe:
        first.process.kill()
        first.finish(-signal.SIGKILL)
        pipe.write((sample / "config.cfg").read_text())
    other.finish(1)
    assert other.find("error: .* could not be reached .*: rank 0 runs it")


def test_a_busy_port_and_an_open_folder_are_refused(steady, at_address, in_folder):
    address = at_address(0)["PEERTRAIN_COORDINATOR"]
    with socket.create_server(("127.0.0.1", int(address.split(":")[1]))):
        run = start(steady, at_address, 0)
        run.finish(2)
    assert run.find(f"error: cannot listen on {address}: Address already in use")

    (steady.folder / "meet").mkdir()
    (steady.folder / "meet").chmod(0o1777)
    run = start(steady, in_folder, 1)
    run.finish(2)
    assert run.find("error: every user can write to .*: set PEERTRAIN_RENDEZVOUS")


def test_rank_0_warns_of_a_stall_and_writes_the_trace(steady, in_folder, undisturbed):
    trace = steady.folder / "trace.json"
    runs = start_all(steady, in_folder, "linger=9", STALL_WARNING=0.5, TRACE=trace)
    assert steady.finish(*runs) == undisturbed
    assert any(run.find("^warning: .*rank 1") for run in runs)
    assert len({event["pid"] for event in json.loads(trace.read_text())}) == 3
