"""A job whose peertrain-server is stopped, killed or frozen."""

import re
import signal
from pathlib import Path

import pytest
from fault_support import Run
from launch_support import wait_until

WORKERS = 3


@pytest.fixture
def serve(steady, bin_dir):
    def serve(*options):
        program = steady.launcher.like(bin_dir / "peertrain-server")
        server = Run(program, "--workers", WORKERS, *options)
        return server, server.wait_for(r"^127\.0\.0\.1:(\d+)$")[1]

    return serve


def start_workers(steady, port, *settings, heartbeat=5, credentials=""):
    env = {
        "PEERTRAIN_COORDINATOR": f"127.0.0.1:{port}",
        "PEERTRAIN_WORKERS": str(WORKERS),
        "PEERTRAIN_THREADS": "1",
        "PEERTRAIN_HEARTBEAT": str(heartbeat),
        "PEERTRAIN_CREDENTIALS": str(credentials),
    }
    program = steady.launcher.like(steady.program, steady.folder)
    workers = [
        Run(program, *settings, env=env | {"PEERTRAIN_RANK": str(rank)}) for rank in range(WORKERS)
    ]
    steady.await_batch(workers[0], 48)
    return workers


def connections_to(port):
    """The callers' ends of those that are established."""
    tables = Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()]
    return {row[1] for row in rows if row[2].endswith(f":{int(port):04X}") and row[3] == "01"}


def test_a_restarted_server_takes_the_job_over(steady, serve, undisturbed):
    server, port = serve()
    workers = start_workers(steady, port)
    server.process.kill()
    server.finish(-signal.SIGKILL)
    server, _ = serve("--port", port)
    assert steady.await_recovery(workers[0], WORKERS, since=0) > 0
    assert steady.finish(*workers, server) == undisturbed


def test_without_a_server_workers_exit_and_the_job_resumes(steady, serve, undisturbed, tmp_path):
    file = tmp_path / "credentials"
    server, port = serve("--credentials", file)
    workers = start_workers(steady, port, "start=fresh", "reconnect=1", credentials=file)
    steady.await_checkpoint()
    server.process.kill()
    for worker in workers:
        worker.finish(1)
        assert worker.lines[-1].startswith("error: lost the coordinator")

    run = steady.start(settings=["start=resume"], workers=2)
    assert steady.await_recovery(run, 2, since=0) > 0
    assert steady.finish(run) == undisturbed


@pytest.mark.full
def test_a_server_that_was_frozen_goes_on_with_the_job(steady, serve, undisturbed):
    server, port = serve("--heartbeat", 2)
    workers = start_workers(steady, port, heartbeat=2)
    connections = connections_to(port)
    assert len(connections) == WORKERS
    server.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not connections & connections_to(port))
    server.process.send_signal(signal.SIGCONT)
    assert steady.await_recovery(workers[0], WORKERS, since=0) > 0
    assert steady.finish(*workers, server) == undisturbed


@pytest.mark.full
def test_a_server_that_stays_frozen_does_not_hang_its_workers(steady, serve, tmp_path):
    file = tmp_path / "credentials"
    server, port = serve("--heartbeat", 2, "--credentials", file)
    workers = start_workers(steady, port, "reconnect=1", heartbeat=2, credentials=file)
    server.process.send_signal(signal.SIGSTOP)
    for worker in workers:
        worker.finish(1)
        assert worker.lines[-1].startswith("error: lost the coordinator")


def test_a_server_given_sigterm_saves_first(steady, serve):
    server, port = serve()
    workers = start_workers(steady, port, "start=fresh")
    server.process.terminate()
    server.finish(143)
    said = re.fullmatch(r"the job was stopped, with a checkpoint after (\d+) .*", server.lines[-1])
    assert said and int(said[1]) >= 44
    for worker in workers:
        worker.finish(1)
        assert worker.lines[-1] == f"error: {said[0]}"


def test_the_server_keeps_its_floor(steady, serve):
    server, port = serve("--min-workers", WORKERS)
    workers = start_workers(steady, port)
    workers[1].process.terminate()
    server.finish(143)
    assert server.lines[-1] == "the job was stopped, and has no folder for checkpoints"
