"""Whom the launcher blames when a job fails, and that it says so once."""

import pytest
from launch_support import each_rank

# No worker can be done without.
ALL_THREE = ["-w", 3, "--max-restarts", 0, "--min-workers", 3]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("kill", "was killed by SIGKILL (if nobody sent that, the host ran out of memory)"),
        ("segv", "was killed by SIGSEGV (Segmentation fault)"),
        ("exit0", "exited with status 0 before the job ended"),
    ],
)
@pytest.mark.parametrize("rank", [0, 2])
def test_a_death_is_told_by_rank_and_cause(launcher, scripted_worker, rank, action, message):
    result = launcher.run(*ALL_THREE, "--", scripted_worker, rank, action)
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        f"error: rank {rank} {message}",
        f"  rank {rank} was lost, and the job has 2 workers of the 3 that --min-workers asks for",
    ]


@pytest.mark.parametrize("rank", [0, 2])
def test_a_job_does_not_begin_without_a_worker(launcher, scripted_worker, rank):
    result = launcher.run("-w", 3, "--", scripted_worker, rank, "absent")
    message = f"error: rank {rank} exited with status 0 without joining the job\n"
    assert (result.returncode, result.stderr) == (1, message)


def test_a_members_bad_exit_after_the_job_is_done_counts(launcher, scripted_worker):
    result = launcher.run(*each_rank(scripted_worker, f"{scripted_worker}; exit 3"))
    assert (result.returncode, result.stderr) == (1, "error: rank 1 exited with status 3\n")


def test_a_workers_own_error_is_not_repeated_by_its_peers(launcher, scripted_worker):
    result = launcher.run("-w", 3, "--", scripted_worker, 1, "fail")
    assert result.returncode == 1
    assert result.stderr == "[1] error: the disk is on fire\nerror: rank 1 exited with status 1\n"


def test_bad_input_on_one_rank_gives_one_message_even_if_it_exits_last(launcher, scripted_worker):
    late = f'text=$({scripted_worker} 1 bad-input 2>&1); sleep 0.2; echo "$text" >&2; exit 2'
    result = launcher.run(*each_rank(scripted_worker, late, scripted_worker))
    assert result.returncode == 2
    assert result.stderr == "[1] error: document 7 is damaged\n[1]   convert it again\n"


def test_bad_input_before_the_join_gives_one_message(launcher, scripted_worker):
    result = launcher.run(*each_rank("echo 'error: no folder' >&2; exit 2", scripted_worker))
    assert (result.returncode, result.stderr) == (2, "[0] error: no folder\n")


def test_bad_input_on_all_ranks_gives_one_message(launcher):
    result = launcher.run(*each_rank(*[r"printf 'error: no file\n  make it\n' >&2; exit 2"] * 8))
    assert (result.returncode, result.stderr) == (2, "[0] error: no file\n[0]   make it\n")


def test_bad_input_that_only_rank_0_describes_is_waited_for(launcher):
    result = launcher.run(*each_rank("sleep 0.2; echo 'error: no file' >&2; exit 2", "exit 2"))
    assert (result.returncode, result.stderr) == (2, "[0] error: no file\n")


def test_an_unexplained_status_2_gets_a_message(launcher):
    result = launcher.run(*each_rank("true", "exit 2"))
    assert (result.returncode, result.stderr) == (2, "error: rank 1 exited with status 2\n")


def test_workers_that_differ_are_refused_once(launcher, scripted_worker):
    result = launcher.run("-w", 3, "--", scripted_worker, 2, "differ")
    assert result.returncode == 2
    assert result.stderr.count("error: ") == 1
    assert '"CAT" on rank 0 but "CAT, DOG" on rank 2' in result.stderr


def test_a_death_inside_a_script_is_named(launcher, scripted_worker):
    result = launcher.run(*ALL_THREE, "--", "sh", "-c", f"{scripted_worker} 1 kill; exit $?")
    assert result.returncode == 1
    assert "rank 1 exited with status 137, which is how a shell reports SIGKILL" in result.stderr


def test_the_rest_are_stopped_and_unrelated_errors_all_shown(launcher):
    result = launcher.run(
        *each_rank("sleep 600", "echo 'error: one' >&2; exit 7", "echo 'error: two' >&2; exit 1")
    )
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        "[1] error: one",
        "[2] error: two",
        "error: rank 1 exited with status 7",
    ]


def test_an_error_that_does_not_end_the_job_is_shown_while_it_runs(launcher):
    process = launcher.start(*each_rank("echo 'error: trying again' >&2; sleep 600"))
    assert process.stderr.readline() == "[0] error: trying again\n"
    process.terminate()
    assert launcher.finish(process).returncode == 143
