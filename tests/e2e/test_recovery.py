"""A user's program, in real processes, ends with the same result whatever befalls its workers."""

import os
import re
import shutil
import signal

import pytest
from fault_support import Run, checkpoint_position, environment_of
from launch_support import wait_until

KILLED = "was killed by SIGKILL (if nobody sent that, the host ran out of memory)"


def kill(steady, run, *ranks, workers_after=4):
    """Returns where the job went on from."""
    since = run.now()
    run.strike(signal.SIGKILL, *ranks)
    return steady.await_recovery(run, workers_after, since)


def test_each_rank_is_killed_in_turn_and_replaced(steady, undisturbed):
    run = steady.start("--max-restarts", 4)
    for rank in range(4):
        assert kill(steady, run, rank) > 0
        assert environment_of(run.workers()[rank])["PEERTRAIN_ARRIVAL"] == "replacement"
    assert steady.finish(run) == undisturbed
    assert run.own_lines() == [
        f"rank {rank} {KILLED}; replacing it (restart {rank + 1} of 4)" for rank in range(4)
    ]


def test_without_restarts_the_job_goes_on_with_fewer_down_to_one(steady, undisturbed):
    run = steady.start("--max-restarts", 0)
    for left, rank in (3, 0), (2, 3), (1, 1):
        position = kill(steady, run, rank, workers_after=left)
        assert position > 0
        steady.await_batch(run, position + 16, since=run.at)
    assert steady.finish(run) == undisturbed
    assert run.own_lines() == [f"rank {r} {KILLED}; the job goes on without it" for r in (0, 3, 1)]


def test_two_that_hold_no_copy_of_each_other_are_made_good_from_memory(steady, undisturbed):
    run = steady.start()
    assert kill(steady, run, 0, 2) > 0
    assert steady.finish(run) == undisturbed


@pytest.mark.full
def test_without_checkpoints_the_loss_of_an_owner_and_its_copy_starts_over(steady, undisturbed):
    run = steady.start()
    assert kill(steady, run, 1, 2) == 0
    assert steady.finish(run) == undisturbed


@pytest.mark.parametrize("ranks", [(0, 1), (0, 1, 2, 3)])
@pytest.mark.full
def test_the_loss_of_an_owner_and_its_copy_returns_to_the_checkpoint(steady, undisturbed, ranks):
    run = steady.start("--max-restarts", 4, settings=["start=fresh"])
    steady.await_checkpoint()
    assert kill(steady, run, *ranks) > 0
    # The others may tell of the recovery before rank 0 does.
    run.wait_for("warning: .*checkpoint")
    assert steady.finish(run) == undisturbed


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.full
def test_a_frozen_worker_is_given_up_and_joins_anew(steady, undisturbed, rank):
    run = steady.start("--heartbeat", 2, settings=["start=fresh"])
    since = run.now()
    [pid] = run.strike(signal.SIGSTOP, rank)
    assert steady.await_recovery(run, 3, since) > 0
    since = run.now()
    os.kill(pid, signal.SIGCONT)
    steady.await_recovery(run, 4, since)
    assert steady.finish(run) == undisturbed
    assert run.own_lines() == []


def test_a_worker_that_stays_frozen_counts_for_nothing(steady, undisturbed):
    run = steady.start("--heartbeat", 2)
    since = run.now()
    run.strike(signal.SIGSTOP, 1)
    steady.await_recovery(run, 3, since)
    assert steady.finish(run) == undisturbed
    assert run.own_lines() == []
    assert steady.launcher.processes() == []


def test_a_slow_worker_is_not_given_up(steady, undisturbed):
    steady.hurry()
    run = steady.start("--heartbeat", 1.5, settings=["linger=101"])
    assert steady.finish(run) == undisturbed
    assert len(run.find("batch 101 as")) == 1
    assert run.find("restored") == []


@pytest.mark.full
def test_a_kill_during_a_pause(steady, undisturbed):
    run = steady.start()
    with steady.holding("pause"):
        run.wait_for(r"\[0\] holding in pause")
        since = run.now()
        run.strike(signal.SIGKILL, 0)
    steady.await_recovery(run, 4, since)
    assert steady.finish(run) == undisturbed


def test_a_kill_during_recovery(steady, undisturbed):
    run = steady.start()
    with steady.holding("restore"):
        run.strike(signal.SIGKILL, 3)
        run.wait_for(r"\[1\] holding in restore")
        since = run.now()
        run.strike(signal.SIGKILL, 1)
        run.wait_for("rank 1 was killed")
    assert steady.await_recovery(run, 4, since) > 0
    assert steady.finish(run) == undisturbed


@pytest.mark.parametrize("ranks", [(0,), (1, 2)])
def test_workers_given_sigterm_hand_over_and_leave(steady, undisturbed, ranks):
    run = steady.start()
    reached = steady.await_batch(run, since=run.now())
    since = run.now()
    run.strike(signal.SIGTERM, *ranks)
    assert steady.await_recovery(run, 4 - len(ranks), since) >= reached - 4
    assert steady.finish(run) == undisturbed
    assert sorted(run.own_lines()) == [
        f"rank {rank} has left; the job goes on without it" for rank in ranks
    ]


@pytest.mark.parametrize(
    "settings",
    [
        "mode=local",
        "loop=iterator",
        *(
            pytest.param(settings, marks=pytest.mark.full)
            for settings in ("mode=stale", "mode=async", "loop=iterator mode=async")
        ),
    ],
)
def test_other_kinds_of_job_recover_too(steady, settings):
    run = steady.start(settings=settings.split())
    assert kill(steady, run, 0) > 0
    batches = int(steady.finish(run).split()[-1])
    assert len(run.find("done: ")) == 4
    if "iterator" in settings:
        assert len(run.find("own batches: 160$")) == 4
    if settings == "loop=iterator":
        # The batches that the killed worker gave before the snapshot come on top.
        assert 4 * 160 < batches < 5 * 160
    elif "iterator" not in settings:
        assert batches == steady.BATCHES


def test_a_poisoned_batch_is_named(steady):
    steady.hurry()
    run = steady.start("--max-restarts", 20, settings=["poison=203"])
    run.finish(1)
    assert len(run.find("^error: batch 203 kills every worker that tries it")) == 1
    assert len(run.find("error: ")) == 1
    assert len(run.find("was killed by SIGSEGV")) >= 3


def test_the_job_ends_below_its_floor(steady):
    run = steady.start("--max-restarts", 0, "--min-workers", 3)
    kill(steady, run, 1, workers_after=3)
    run.strike(signal.SIGKILL, 2)
    run.finish(1)
    assert [re.sub(r" in batch \d+", "", line) for line in run.own_lines()] == [
        f"rank 1 {KILLED}; the job goes on without it",
        f"error: rank 2 {KILLED}",
        "  rank 2 was lost, and the job has 2 workers of the 3 that --min-workers asks for",
    ]
    assert len(run.find("error: ")) == 1


def test_a_replacement_that_is_refused_is_shown_and_the_job_goes_on(steady, undisturbed):
    script = f"exec {steady.program} {steady.folder} labels=$PEERTRAIN_ARRIVAL"
    run = Run(steady.launcher, "-w4", "--threads", 1, "--", "sh", "-c", script)
    steady.await_batch(run, 48)
    run.strike(signal.SIGKILL, 2)
    run.wait_for("^rank 2 exited with status 2; the job goes on without it")
    assert run.find(r"^\[2\] error: this worker differs from the job")
    assert steady.finish(run) == undisturbed


def test_a_replacement_that_cannot_start_does_not_end_the_job(steady):
    steady.program = shutil.copy(steady.program, steady.folder)
    run = steady.start(workers=2)
    os.remove(steady.program)
    kill(steady, run, 1, workers_after=1)
    steady.finish(run)
    assert run.own_lines()[1:] == [
        "rank 1 cannot be started again: No such file or directory; the job goes on without it"
    ]


def test_what_a_killed_script_left_running_does_not_stay_beside_its_replacement(steady):
    script = f"{steady.program} {steady.folder}; exit $?"
    run = Run(steady.launcher, "-w2", "--", "sh", "-c", script)
    steady.await_batch(run, 24)
    processes = len(steady.launcher.processes())
    kill(steady, run, 1, workers_after=2)
    wait_until(lambda: len(steady.launcher.processes()) == processes)
    steady.finish(run)
    assert len(run.find("done: ")) == 2


def resume(steady, workers):
    """Returns the run, and where it went on from."""
    run = steady.start(settings=["start=resume"], workers=workers)
    return run, steady.await_recovery(run, workers, since=0)


@pytest.mark.full
def test_a_job_that_is_killed_whole_resumes_on_fewer(steady, undisturbed):
    run = steady.start(settings=["start=fresh"])
    steady.await_checkpoint()
    run.process.kill()
    run.finish(-signal.SIGKILL)
    wait_until(lambda: steady.launcher.processes() == [])
    run, position = resume(steady, 3)
    assert position > 0
    assert steady.finish(run) == undisturbed


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGTERM to all workers"])
def test_a_job_that_is_stopped_saves_first(steady, undisturbed, stop):
    run = steady.start(settings=["start=fresh"])
    reached = steady.await_batch(run, since=run.now())
    number = signal.Signals[stop.split()[0]]
    if "workers" in stop:
        run.strike(number, 0, 1, 2, 3)
    else:
        run.process.send_signal(number)
    run.finish(128 + number)
    said = re.fullmatch(
        r"the job was stopped, with a checkpoint after (\d+) batches", run.lines[-1]
    )
    assert said and int(said[1]) >= reached - 4, run.story()
    assert bool(run.find("a second Ctrl-C ends it at once")) == ("workers" not in stop)
    assert run.find("error: |replacing") == []

    run, position = resume(steady, 2)
    assert position == int(said[1])
    assert steady.finish(run) == undisturbed


def test_a_save_outlives_its_writer(steady):
    run = steady.start(settings=["start=fresh"])
    run.strike(signal.SIGSTOP, 0)
    run.process.terminate()
    run.wait_for("saving a checkpoint")
    run.strike(signal.SIGKILL, 0)
    run.finish(143)
    saved = checkpoint_position(steady.folder / "checkpoints")
    assert saved > 0
    assert run.own_lines()[1:] == [f"the job was stopped, with a checkpoint after {saved} batches"]


def test_a_second_ctrl_c_gives_the_save_up(steady):
    run = steady.start(settings=["start=fresh"])
    with steady.holding("pause"):
        run.wait_for("holding in pause")
        run.process.send_signal(signal.SIGINT)
        run.wait_for("saving a checkpoint")
        run.process.send_signal(signal.SIGINT)
        run.finish(130)
    assert run.own_lines()[1:] == ["stopped all workers: Interrupt"]
    assert steady.launcher.processes() == []
