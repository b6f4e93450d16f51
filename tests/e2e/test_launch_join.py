"""peertrain-launch --join, and what keeps a job's secret and one job from another."""

import os
import re
import signal
from pathlib import Path

import pytest
from fault_support import Run, environment_of
from launch_support import wait_until


def join(steady, job, *arguments, workers=2, after=4):
    """Returns once the job trains on `after` workers."""
    since = job.now()
    joiner = Run(steady.launcher, "--join", job.address(), "-w", workers, *arguments, cwd="/")
    assert steady.await_recovery(job, after, since) > 0
    steady.await_batch(joiner, workers=after)
    return joiner


def credentials_of(run):
    return Path(environment_of(run.workers()[0])["PEERTRAIN_CREDENTIALS"])


def test_workers_join_with_the_jobs_command_and_settings_and_are_replaced(steady, undisturbed):
    job = steady.start("--heartbeat", 7, workers=2)
    joiner = join(steady, job, workers=1, after=3)
    [pid] = joiner.workers().values()
    variables = environment_of(pid)
    names = ["ARRIVAL", "HEARTBEAT", "THREADS"]
    assert [variables[f"PEERTRAIN_{name}"] for name in names] == ["extra", "7", "1"]
    assert Path(f"/proc/{pid}/cwd").resolve() == Path.cwd()
    assert os.sched_getaffinity(pid) == os.sched_getaffinity(0)

    since = joiner.now()
    joiner.strike(signal.SIGKILL, 0)
    steady.await_recovery(joiner, 3, since)
    assert steady.finish(job, joiner) == undisturbed
    assert job.own_lines() == []
    assert joiner.find("^rank 0 was killed by SIGKILL .*; replacing it")
    assert joiner.find("done: ")


def test_the_launcher_stays_for_the_workers_of_another(steady, undisturbed):
    job = steady.start("--max-restarts", 0, workers=1)
    joiner = join(steady, job, *steady.command(), after=3)
    since = joiner.now()
    job.strike(signal.SIGTERM, 0)
    assert steady.await_recovery(joiner, 2, since) > 0
    assert steady.finish(job, joiner) == undisturbed
    assert job.own_lines() == ["rank 0 has left; the job goes on without it"]


def test_ctrl_c_takes_only_the_joined_workers_away(steady, undisturbed):
    job = steady.start(workers=2)
    joiner = join(steady, job)
    since = job.now()
    joiner.process.send_signal(signal.SIGINT)
    joiner.finish(130)
    assert joiner.lines[-1] == "this launcher's workers have left the job"
    assert joiner.find("error") == []
    assert steady.await_recovery(job, 2, since) > 0
    assert steady.finish(job) == undisturbed


def test_workers_that_come_too_late_are_no_failure(steady):
    job = steady.start(workers=2)
    joiner = Run(steady.launcher, "--join", job.address(), "-w1", "--", "sleep", 600)
    wait_until(joiner.workers)
    steady.finish(job)
    joiner.finish(0)
    assert joiner.lines == []
    assert steady.launcher.processes() == []


def test_a_joiner_waits_for_the_job_to_start(steady, undisturbed, tmp_path):
    gate = tmp_path / "gate"
    script = f"until [ -e {gate} ]; do sleep 0.02; done; exec {steady.program} {steady.folder}"
    options = ["-w2", "--threads", 1, "--listen", "127.0.0.1"]
    job = Run(steady.launcher, *options, "--", "sh", "-c", script)
    advice = job.wait_for(r"^to add workers: peertrain-launch (--join \S+) --workers N$")[1]
    joiner = Run(steady.launcher, *advice.split(), "-w1")
    joiner.wait_for("^waiting for the job at ")
    assert joiner.workers() == {}
    gate.touch()
    steady.await_batch(joiner, workers=3)
    assert steady.finish(job, joiner) == undisturbed


@pytest.mark.parametrize("end", ["failure", "stop"])
def test_a_joiner_tells_how_the_job_ended(steady, end):
    job = steady.start("--max-restarts", 0, "--min-workers", 2, workers=2, settings=["start=fresh"])
    joiner = join(steady, job, workers=1, after=3)
    if end == "failure":
        job.strike(signal.SIGKILL, 0, 1)
        status, last = 1, "error: .* the job has 1 worker of the 2 that --min-workers asks for"
    else:
        job.process.terminate()
        status, last = 143, r"the job was stopped, with a checkpoint after \d+ batches"
    job.finish(status)
    joiner.finish(status)
    assert re.fullmatch(last, joiner.lines[-1])
    assert joiner.find(r"\] error") == []


def test_a_job_refuses_strangers_and_goes_on(steady, undisturbed, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    steady.launcher.run("-w1", "--credentials", theirs, "--", "true")
    job = steady.start("--credentials", ours, workers=2)
    for arguments, text in [
        ([], "has left credentials for this user"),
        (["--credentials", tmp_path / "none"], "does not exist"),
        (["--credentials", theirs], "has another secret"),
        (["--credentials", ours, *steady.command("labels=DOG")], "differs from the job"),
    ]:
        joiner = Run(steady.launcher, "--join", job.address(), "-w2", *arguments)
        joiner.finish(2)
        [error] = joiner.find("error: .*")
        assert text in error[0]
    assert job.find("restored") == []
    assert steady.finish(job) == undisturbed
    assert ours.exists()


def test_two_jobs_on_one_host_do_not_mix(steady, undisturbed):
    first, second = steady.start(workers=2), steady.start(workers=3)
    crossed = ["--join", first.address(), "--credentials", credentials_of(second), "-w1"]
    Run(steady.launcher, *crossed).finish(2)
    since = second.now()
    second.strike(signal.SIGKILL, 1)
    steady.await_recovery(second, 3, since)
    assert steady.finish(first, second) == undisturbed
    assert first.find("restored") == []


def test_the_secret_is_in_its_file_alone(steady):
    job = steady.start("--listen", "127.0.0.1", workers=2, settings=["start=fresh"])
    joiner = join(steady, job)
    file = credentials_of(job)
    assert file.stat().st_mode & 0o777 == 0o600
    text = file.read_text()
    secret = re.search("secret (.+)", text)[1]
    key = re.search("BEGIN PRIVATE KEY-----\n(.+)\n(.+)", text)[2]
    places = [
        Path(f"/proc/{pid}/{name}").read_bytes()
        for pid in steady.launcher.processes()
        for name in ("cmdline", "environ")
    ]
    assert len(places) == 2 * 8
    steady.await_checkpoint()
    steady.finish(job, joiner)
    places += [path.read_bytes() for path in steady.folder.rglob("*") if path.is_file()]
    places += ["\n".join(job.lines + joiner.lines).encode()]
    for part in secret.encode(), bytes.fromhex(secret), key.encode():
        assert not any(part in place for place in places)
    assert not file.exists()


def test_the_default_credentials_do_not_outlive_a_killed_launcher(launcher):
    run = Run(launcher, "-w1", "--", "sh", "-c", "echo $PEERTRAIN_CREDENTIALS; exec sleep 600")
    file = Path(run.wait_for(r"\[0\] (.+)")[1])
    assert file.exists()
    run.process.kill()
    run.finish(-signal.SIGKILL)
    wait_until(lambda: not file.exists())
