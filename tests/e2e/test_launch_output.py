"""How the workers' output reaches pipes, files and terminals."""

import contextlib
import os
import pty
import re
import signal
import sys
import termios

from launch_support import each_rank


def test_lines_stay_whole_in_order_and_on_their_stream(launcher):
    script = """
import os
for i in range(2000):
    for fd in 1, 2:
        os.write(fd, f"{fd} {i} ".encode())
        os.write(fd, os.environb[b"PEERTRAIN_RANK"] * 50 + b"\\n")
"""
    result = launcher.run("-w", 3, "--", sys.executable, "-c", script)
    for fd, text in [(1, result.stdout), (2, result.stderr)]:
        by_rank = sorted(text.splitlines(), key=lambda line: line[:3])
        assert by_rank == [f"[{r}] {fd} {i} {r * 50}" for r in "012" for i in range(2000)]


def test_any_bytes_pass_and_a_last_line_is_ended(launcher):
    result = launcher.run(*each_rank(r"printf 'a\0\377\rb\n\nlast'; printf oops >&2"), text=False)
    assert result.stdout == b"[0] a\0\xff\rb\n[0] \n[0] last\n"
    assert result.stderr == b"[0] oops\n"


def test_an_endless_line_is_broken_up_and_nothing_lost(launcher):
    result = launcher.run(*each_rank("head -c 3000000 /dev/zero | tr '\\0' x"))
    lines = result.stdout.splitlines()
    assert len(lines) == 3
    assert "".join(line.removeprefix("[0] ") for line in lines) == "x" * 3_000_000


def test_the_job_stops_quietly_when_its_reader_goes(launcher):
    process = launcher.start("-w", 2, "--", "yes")
    assert process.stdout.readline().endswith("] y\n")
    process.stdout.close()
    result = launcher.finish(process)
    assert (result.returncode, result.stderr) == (128 + signal.SIGPIPE, "")


def test_the_job_runs_without_a_stdout(launcher):
    result = launcher.run(*each_rank("echo lost; echo kept >&2"), preexec_fn=lambda: os.close(1))
    assert (result.returncode, result.stderr) == (0, "[0] kept\n")


def test_a_full_disk_under_stdout_does_not_stop_the_job_but_is_reported(launcher, tmp_path):
    with open("/dev/full", "w") as full:
        result = launcher.run(*each_rank(f"seq 500000; touch '{tmp_path}/done'"), stdout=full)
    assert (tmp_path / "done").exists()
    assert result.returncode == 1
    assert "No space left" in result.stderr


def test_a_terminal_gets_a_status_line_that_later_lines_erase(launcher):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    script = r"printf 'ten percent\rhalf\r%s\nlast status\r' $PEERTRAIN_TERMINAL_COLUMNS"
    launcher.run(*each_rank(script), stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = ""
    with contextlib.suppress(OSError):  # How a terminal says that it has ended.
        while chunk := os.read(screen, 4096):
            shown += chunk.decode()
    os.close(screen)
    between_erasures = re.sub(r"\x1b\[\?7[lh]", "", shown).split("\r\x1b[K")
    assert between_erasures == [
        "",
        "[0] ten percent",
        "[0] half",
        "[0] 96\r\n",
        "[0] last status",
        "",
    ]


def test_without_a_terminal_workers_are_told_of_none(launcher):
    script = "echo ${PEERTRAIN_TERMINAL_COLUMNS-unset}"
    result = launcher.run(*each_rank(script), env={"PEERTRAIN_TERMINAL_COLUMNS": "50"})
    assert result.stdout == "[0] unset\n"
