"""However the launcher ends, no process stays behind. Launcher.finish checks that too."""

import os
import select
import signal

import pytest
from launch_support import PATIENCE, each_rank, state, wait_until

# Each prints a process id when it is ready.
AWKWARD_WORKERS = [
    "echo $$; exec sleep 600",
    "sleep 600 & (sleep 600 &); echo $$; wait",
    "setsid sh -c 'sleep 600 & echo $$; wait' & wait",
    "trap '' TERM INT HUP; sleep 600 & echo $$; wait",
]


def start_and_read_pids(launcher, *scripts, **options):
    process = launcher.start(*each_rank(*scripts), **options)
    lines = sorted(process.stdout.readline() for _ in scripts)
    return process, [int(line.split()[1]) for line in lines]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_a_signal_stops_a_training_job(launcher, scripted_worker, name):
    number = signal.Signals[name]
    process = launcher.start(
        *["-w", 3, "--", scripted_worker, 1, "hang"],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    assert process.stdout.readline() == "[1] hanging\n"
    os.killpg(process.pid, number)  # As a terminal does.
    result = launcher.finish(process)
    assert result.returncode == 128 + number
    assert result.stderr == f"stopped all workers: {signal.strsignal(number)}\n"


def test_sigterm_ends_scripts_daemons_and_the_stubborn(launcher):
    process, pids = start_and_read_pids(launcher, *AWKWARD_WORKERS)
    assert set(pids) < set(launcher.processes())
    process.terminate()
    assert launcher.finish(process).returncode == 143


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_sigkill_ends_them_too(launcher, kill):
    process, pids = start_and_read_pids(launcher, *AWKWARD_WORKERS)
    os.kill(pids[0], signal.SIGSTOP)
    kill(process.pid, signal.SIGKILL)
    process.communicate(timeout=PATIENCE)
    wait_until(lambda: launcher.processes() == [])


def test_even_a_stopped_worker_gets_to_clean_up(launcher):
    script = "trap 'echo saved; exit' TERM; sleep 600 & echo $$; wait"
    process, [pid] = start_and_read_pids(launcher, script)
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state(pid) == "T")
    process.terminate()
    assert launcher.finish(process).stdout == "[0] saved\n"


def test_the_death_of_the_workers_parent_ends_the_job(launcher):
    process, [keeper] = start_and_read_pids(launcher, "sleep 600 & echo $PPID; wait")
    os.kill(keeper, signal.SIGKILL)
    _, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, err) == (1, "error: the workers' parent process was killed\n")
    wait_until(lambda: launcher.processes() == [])


def test_a_finished_job_leaves_no_daemon(launcher):
    result = launcher.run(*each_rank("setsid sleep 600 &", "sleep 600 >/dev/null 2>&1 &"))
    assert (result.returncode, result.stderr) == (0, "")


def test_under_nohup_a_hangup_is_ignored(launcher):
    process, _ = start_and_read_pids(
        launcher,
        AWKWARD_WORKERS[0],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    process.send_signal(signal.SIGHUP)
    process.terminate()
    assert launcher.finish(process).returncode == 128 + signal.SIGTERM


def test_ctrl_z_suspends_the_workers_too(launcher):
    process, [pid] = start_and_read_pids(launcher, AWKWARD_WORKERS[0])
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: state(pid) == "T" and state(process.pid) == "T")
    process.send_signal(signal.SIGCONT)
    wait_until(lambda: state(pid) == "S")
    process.terminate()
    assert launcher.finish(process).returncode == 143


def test_a_signal_is_heard_while_nobody_reads_the_output(launcher):
    reading, writing = os.pipe()
    process = launcher.start("-w", 2, "--", "yes", stdout=writing)
    wait_until(lambda: select.select([], [writing], [], 0)[1] == [])
    process.terminate()
    assert launcher.finish(process).returncode == 143
    os.close(reading)
    os.close(writing)
