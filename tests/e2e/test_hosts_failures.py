"""Hosts that cannot be reached, differ or go away. Each failure names its host, and leaves nothing
running on any."""

import os
import shutil
import signal
import sys

import pytest
from fault_support import Run
from launch_support import wait_until
from network_support import ip

HOSTS = ["--hosts", "host1,beta,gamma"]
# The daemon is in no group or session of the worker's.
LINGER = ["--", "sh", "-c", "setsid sleep 600 & echo up; exec sleep 600"]


def assert_fails(cluster, status, text, *arguments, **options):
    result = cluster.launcher.run(*arguments, **options)
    assert result.returncode == status, result.stderr
    assert text in result.stderr
    cluster.await_quiet()
    return result.stderr


def test_a_host_without_sshd(cluster):
    cluster.start_sshd()
    cluster.kill(3)
    for options in [], ["--stage"]:
        said = assert_fails(cluster, 1, "error: on gamma (rank 2): ", *HOSTS, *options, *LINGER)
        assert "192.0.2.3 port 22: Connection refused" in said


def test_a_host_that_never_answers(cluster):
    cluster.start_sshd()
    cluster.network.cut(1, 3)
    text = "on gamma (rank 2): no answer within 2 s"
    assert_fails(cluster, 1, text, *HOSTS, "--join-timeout", 2, *LINGER)

    waiting = cluster.launcher.start(*HOSTS, *LINGER)
    wait_until(lambda: cluster.named(2, "peertrain-launc"))
    os.killpg(waiting.pid, signal.SIGINT)
    assert cluster.launcher.finish(waiting).returncode == 130
    cluster.await_quiet()


def test_a_missing_program_folder_or_gpu(cluster, tmp_path):
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    program = shutil.copy("/bin/true", hidden)
    cluster.start_sshd(hidden=[hidden])
    hosts = ["--hosts", "host1,beta:2"]
    assert_fails(cluster, 2, f"on beta (ranks 1-2): cannot run {program}", *hosts, "--", program)
    (hidden / "deep").mkdir()
    assert_fails(cluster, 2, "on beta (ranks 1-2): cannot enter", *hosts, cwd=hidden / "deep")
    assert_fails(cluster, 2, "on beta (rank 0): ", "--hosts", "beta", "--gpus", 0)


def test_a_busy_port(cluster, scripted_worker):
    cluster.start_sshd()
    text = "the host host2 cannot listen on 192.0.2.2 at any port from 7000 to 7000"
    options = ["--hosts", "beta:2", "--port-range", "7000-7000"]
    assert_fails(cluster, 2, text, *options, "--", scripted_worker)


def test_a_coordinator_out_of_reach(cluster):
    cluster.start_sshd()
    text = "on beta is lost: its host cannot reach the launcher at 172.17.0.1:"
    assert_fails(cluster, 1, text, "--hosts", "host1,beta", "--interface", "docker0", *LINGER)


@pytest.mark.parametrize("packets", ["refused", "dropped"])
def test_a_blocked_pair(cluster, scripted_worker, packets):
    cluster.start_sshd()
    if packets == "dropped":
        cluster.network.cut(2, 3)
    else:
        ip("-n", cluster.network.name(3), "route", "add", "prohibit", "192.0.2.2")
    text = "rank 2 on host3 (192.0.2.3) and rank 1 on host2 (192.0.2.2) cannot connect"
    assert_fails(cluster, 1, text, *HOSTS, "--heartbeat", 1, "--", scripted_worker)


def test_a_worker_that_never_arrives(cluster, scripted_worker):
    cluster.start_sshd()
    script = f'[ "$PEERTRAIN_RANK" = 2 ] && exec sleep 600; exec {scripted_worker}'
    text = "timed out waiting for rank 2 on gamma to join at 192.0.2.1:"
    assert_fails(cluster, 1, text, *HOSTS, "--join-timeout", 2, "--", "sh", "-c", script)


def test_another_program(cluster, scripted_worker, tmp_path):
    cluster.start_sshd()
    for host in cluster.network.hosts:
        with open(shutil.copy(scripted_worker, tmp_path / f"host{host}"), "ab") as copy:
            copy.write(b"rebuilt" if host == 3 else b"")
    text = "the program of rank 2 on host3 is not the one on host1"
    assert_fails(cluster, 2, text, *HOSTS, "--", "sh", "-c", f"exec {tmp_path}/$(hostname)")


def test_other_data(cluster, sample, tmp_path):
    here = shutil.copytree(sample, tmp_path / "here")
    cluster.start_sshd(hidden=[here])
    there = f"/proc/{cluster.servers[2].pid}/root{here}"
    shutil.copytree(sample, there, dirs_exist_ok=True)
    shutil.copy(sample / "dev.spacy", f"{there}/train.spacy")
    job = ["config.cfg", "--paths.train", "train.spacy", "--paths.dev", "dev.spacy", "-o", "out"]
    python = {"PEERTRAIN_PYTHON": sys.executable}
    hosts = ["--hosts", "host1,beta"]
    said = assert_fails(cluster, 2, "the workers differ", *hosts, *job, cwd=here, env=python)
    assert "on rank 1 (host2)" in said

    os.unlink(f"{there}/train.spacy")
    text = "rank 1 met that error on beta"
    assert_fails(cluster, 2, text, *hosts, *job, "--overwrite", cwd=here, env=python)


@pytest.mark.parametrize("loss", ["launcher", "every launcher's process", "ssh", "cable"])
def test_nothing_outlives_a_lost_connection(cluster, loss):
    cluster.start_sshd()
    run = Run(cluster.launcher, "--hosts", "beta,gamma", "--heartbeat", 1, *LINGER)
    wait_until(lambda: len(run.find("] up$")) == 2)
    if loss == "launcher":
        run.process.kill()
    elif loss == "ssh":
        os.kill(cluster.named(1, "ssh")[0], signal.SIGKILL)
    elif loss == "cable":
        cluster.network.disconnect(1)
    else:
        cluster.kill(1)
    run.finish(1 if loss in ("ssh", "cable") else -signal.SIGKILL)
    if loss == "cable":
        # sshd itself waits for TCP to give up.
        wait_until(lambda: all(cluster.processes(h) == cluster.named(h, "sshd") for h in (1, 2, 3)))
    else:
        cluster.await_quiet()


def test_the_loss_of_the_outputs_host_ends_the_job(cluster, steady):
    cluster.start_sshd()
    run = Run(cluster.launcher, "--hosts", "beta,gamma", *steady.command("start=fresh"))
    steady.await_batch(run, 12)
    cluster.kill(2)
    run.finish(1)
    assert run.find("no worker is left on host2, which has the checkpoints")
    cluster.await_quiet()
