"""Times commands against each other on a host whose speed drifts.

They run at once but take short turns on the cores, so each meets the same drift.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from programs import TIMEOUT

TURN_SECONDS = 0.1


def children_of(pid: int) -> list[int]:
    found = []
    for each in Path(f"/proc/{pid}/task").glob("*/children"):
        # A thread may end meanwhile.
        with suppress(FileNotFoundError, ProcessLookupError):
            found += [int(child) for child in each.read_text().split()]
    return found


def signal_tree(pid: int, number: signal.Signals) -> None:
    with suppress(FileNotFoundError, ProcessLookupError):
        os.kill(pid, number)
        for child in children_of(pid):
            signal_tree(child, number)


class Runner:
    """A command that runs only in its turns."""

    def __init__(self, command: list[str | Path], env: dict[str, str], log: IO[str]) -> None:
        self.log = log
        # In the caller's process group, it would get SIGHUP if that were orphaned while it waits.
        self.process = subprocess.Popen(
            command, env=env, stdout=log, stderr=log, start_new_session=True
        )
        signal_tree(self.process.pid, signal.SIGSTOP)
        self.seconds = 0.0

    def take_turn(self) -> None:
        started = time.monotonic()
        signal_tree(self.process.pid, signal.SIGCONT)
        time.sleep(TURN_SECONDS)
        if self.process.poll() is None:
            signal_tree(self.process.pid, signal.SIGSTOP)
        self.seconds += time.monotonic() - started
        if self.process.returncode or self.seconds > TIMEOUT:
            self.log.seek(0)
            sys.exit(f"error: {self.process.args!r} failed, or does not end:\n{self.log.read()}")

    def end(self) -> None:
        if self.process.poll() is None:
            signal_tree(self.process.pid, signal.SIGCONT)
            self.process.kill()
            self.process.wait()


def seconds_in_turns(commands: list[list[str | Path]], env: dict[str, str]) -> list[float]:
    """How long each was allowed to run until it ended."""
    with ExitStack() as stack:
        runners = []
        for command in commands:
            runners.append(Runner(command, env, stack.enter_context(TemporaryFile("w+"))))
            stack.callback(runners[-1].end)
        while running := [each for each in runners if each.process.returncode is None]:
            for runner in running:
                runner.take_turn()
    return [runner.seconds for runner in runners]
