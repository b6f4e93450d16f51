"""Runs peertrain-launch, and finds every process that a run has left behind."""

import contextlib
import copy
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

# Far longer than anything here takes, and far shorter than the workers' sleeps and join timeout.
PATIENCE = 30


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def state(pid):
    """R, S, T and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def each_rank(*scripts):
    """The launcher's arguments for a job whose ranks each run their own shell script."""
    cases = "".join(f"{rank}) {script}\n;; " for rank, script in enumerate(scripts))
    return ["--workers", len(scripts), "--", "sh", "-c", f"case $PEERTRAIN_RANK in {cases}esac"]


class Launcher:
    """Marks what it starts with a variable, which all descendants inherit. On leaving a `with`
    block, it kills those that are left."""

    def __init__(self, program):
        self.command = [program]
        self.mark = uuid.uuid4().hex
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PEERTRAIN_", "OMP_"))}
        self.env.update(LAUNCH_TEST_MARK=self.mark, TERM="xterm")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def like(self, *command):
        """Starts another command, with the same mark."""
        other = copy.copy(self)
        other.command = list(command)
        return other

    def start(self, *arguments, env=None, **options):
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "start_new_session": True,
        }
        command = [*self.command, *map(str, arguments)]
        return subprocess.Popen(command, env=self.env | (env or {}), **defaults | options)

    def finish(self, process, stdin=None):
        out, err = process.communicate(stdin, timeout=PATIENCE)
        assert self.processes() == []
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def processes(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if self.mark.encode() in path.read_bytes():
                    found.append(int(path.parent.name))
        return found
