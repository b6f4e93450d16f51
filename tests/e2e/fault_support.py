"""Follows a running job's output, so that a test can strike at a chosen moment."""

import contextlib
import os
import re
import signal
import struct
import subprocess
import threading
import time
from pathlib import Path

from launch_support import Launcher, wait_until

# Only a test that fails waits this long.
PATIENCE = 60


class Run:
    """One started program. Its stdout and stderr are read as one text."""

    def __init__(self, launcher, *arguments, **options):
        self.launcher = launcher
        self.process = launcher.start(*arguments, stderr=subprocess.STDOUT, **options)
        self.lines = []
        self.changed = threading.Condition()
        self.ended = False
        self.at = 0
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            with self.changed:
                self.lines.append(line.rstrip("\n"))
                self.changed.notify_all()
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def now(self):
        """For `since`."""
        return len(self.lines)

    def find(self, pattern, since=0):
        return [match for line in self.lines[since:] if (match := re.search(pattern, line))]

    def wait_for(self, pattern, since=0, where=lambda match: True):
        """Returns the first match, and leaves the number of its line in `at`."""
        deadline = time.monotonic() + PATIENCE
        with self.changed:
            while True:
                for number in range(since, len(self.lines)):
                    if (match := re.search(pattern, self.lines[number])) and where(match):
                        self.at = number
                        return match
                since = len(self.lines)
                left = deadline - time.monotonic()
                assert not self.ended and left > 0, f"no line like {pattern!r} in:\n{self.story()}"
                self.changed.wait(left)

    def finish(self, status=0):
        with self.changed:
            assert self.changed.wait_for(lambda: self.ended, PATIENCE), self.story()
        assert self.process.wait(PATIENCE) == status, self.story()
        self.process.stdout.close()

    def story(self):
        """The output without its routine."""
        return "\n".join(
            line for line in self.lines if not re.search(r"batch \d+( as |:)|Setting ", line)
        )

    def own_lines(self):
        """What the launcher itself has said."""
        return [line for line in self.lines if not line.startswith("[")]

    def workers(self):
        """The launcher's live workers' process ids, by the rank that they were started with."""
        found = {}
        for keeper in children(self.process.pid):
            for pid in children(keeper):
                if rank := environment_of(pid).get("PEERTRAIN_RANK"):
                    found[int(rank)] = pid
        return found

    def address(self):
        return environment_of(next(iter(self.workers().values())))["PEERTRAIN_COORDINATOR"]

    def strike(self, number, *ranks):
        """Signals these workers at one moment: none of them acts on the fate of another."""
        workers = self.workers()
        pids = [workers[rank] for rank in ranks]
        if len(pids) > 1 and number == signal.SIGKILL:
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
        for pid in pids:
            os.kill(pid, number)
        return pids


def children(parent):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(path.read_text().rpartition(")")[2].split()[1]) == parent:
                found.append(int(path.parent.name))
    return found


def environment_of(pid):
    with contextlib.suppress(OSError):
        entries = Path(f"/proc/{pid}/environ").read_text(errors="replace").split("\0")
        return dict(entry.split("=", 1) for entry in entries if "=" in entry)
    return {}


def checkpoint_position(folder):
    """The batches behind the newest checkpoint, as docs/checkpoint-format.md lays it out."""
    with (
        contextlib.suppress(FileNotFoundError, ValueError),
        max(folder.glob("*.ckpt")).open("rb") as file,
    ):
        return struct.unpack_from("<q", file.read(56), 48)[0]
    return 0


class Steady:
    """Runs steady_worker in a folder. Its batches are slow until `finish`, so that a job outlasts
    whatever a test does to it."""

    BATCHES = 640

    def __init__(self, launcher: Launcher, program, folder):
        self.launcher = launcher
        self.program = program
        self.folder = folder
        folder.mkdir(exist_ok=True)
        (folder / "slow").touch()

    def command(self, *settings):
        return ["--", self.program, self.folder, *settings]

    def start(self, *options, settings=(), workers=4):
        """Returns once a snapshot with some training in it must have been taken."""
        options = ["--workers", workers, "--threads", 1, *options]
        run = Run(self.launcher, *options, *self.command(*settings))
        self.await_batch(run, 12 * workers)
        return run

    def await_batch(self, run, least=0, workers=r"\d+", since=0):
        pattern = rf"batch (\d+) as \d+ of {workers}$"
        return int(run.wait_for(pattern, since, lambda match: int(match[1]) >= least)[1])

    def await_recovery(self, run, workers, since):
        """Waits until this many train again. Returns where the job first went back to, for it may
        go on with fewer before a replacement has come."""
        position = int(run.wait_for(r"restored at (\d+)", since)[1])
        run.wait_for(rf"restored at \d+ as \d+ of {workers}$", since)
        self.await_batch(run, workers=workers, since=run.at)
        assert position < self.BATCHES
        return position

    def await_checkpoint(self):
        wait_until(lambda: checkpoint_position(self.folder / "checkpoints") > 0)

    @contextlib.contextmanager
    def holding(self, phase):
        (self.folder / f"hold-{phase}").touch()
        yield
        (self.folder / f"hold-{phase}").unlink()

    def hurry(self):
        (self.folder / "slow").unlink(missing_ok=True)

    def finish(self, *runs):
        """Returns the result, which all workers must agree on."""
        self.hurry()
        for run in runs:
            run.finish()
        [result] = {match[1] for run in runs for match in run.find(r"done: (.*)")}
        return result
