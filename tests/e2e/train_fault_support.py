"""Runs `peertrain train` on 4 workers, slowly enough that a test can strike in mid-run."""

import contextlib
import os
import signal
import threading
import time
from pathlib import Path

from fault_support import PATIENCE, Run
from launch_support import wait_until
from report_support import assert_views_match_metrics
from train_support import Peertrain, environment

STEPS = 800
TIMINGS = ("seconds", "words_per_second")
SETTINGS = (
    *("--batches-per-update", 4, "--threads", 1, "-VV"),
    *("--vars.width", 16, "--corpora.dev.limit", 30, "--training.batcher.size", 60),
    *("--training.max_steps", STEPS, "--training.eval_frequency", 40),
    *("--training.max_epochs", 0, "--training.patience", 0),
)
BATCH = r"\] batch (\d+):"
ROW = r"\] +\d+:\d\d +\d+ +[\d,]+ "
ROLLBACK = r"the job goes on with (\d+) workers? from (?:batch (\d+)|the very start)"


class Brake(threading.Thread):
    """Holds a worker up after each batch that is seen, for far less than a heartbeat."""

    def __init__(self, run, pid):
        super().__init__(daemon=True)
        self.job = run
        self.process = os.pidfd_open(pid)
        self.released = threading.Event()
        self.start()

    def run(self):
        seen = 0
        with contextlib.suppress(ProcessLookupError):
            while not self.released.wait(0.001):
                since, seen = seen, self.job.now()
                if batches := self.job.find(BATCH, since):
                    signal.pidfd_send_signal(self.process, signal.SIGSTOP)
                    # Ever longer, so that a test gets going soon and still has time enough.
                    self.released.wait(int(batches[-1][1]) / 4000)
                    signal.pidfd_send_signal(self.process, signal.SIGCONT)
        os.close(self.process)

    def release(self):
        self.released.set()
        self.join()


class Training:
    def __init__(self, launcher, bin_dir, sample, output, *settings):
        self.launcher = launcher
        self.trainer = Peertrain(bin_dir, sample, output)
        self.output = output
        self.settings = (*SETTINGS, *settings)
        self.env = {"PEERTRAIN_PYTHON": environment()["PEERTRAIN_PYTHON"]}
        self.run = self.brake = None

    def launch(self, *flags, options=(), workers=4):
        _, *arguments = self.trainer.train_arguments(*self.settings, *flags)
        self.run = Run(self.launcher, "-w", workers, *options, *arguments, env=self.env)
        return self.run

    def start(self, *flags, options=(), workers=4, brake=3):
        """Returns once there is a best model and a snapshot. Leave the braked rank alone."""
        run = self.launch("--snapshot-every", 0.02, *flags, options=options, workers=workers)
        wait_until(lambda: brake in run.workers() or run.ended)
        assert not run.ended, run.story()
        self.brake = Brake(run, run.workers()[brake])
        self.await_batch(100)
        return run

    def await_batch(self, least=0, since=0):
        return int(self.run.wait_for(BATCH, since, lambda match: int(match[1]) >= least)[1])

    def await_recovery(self, workers, since):
        """Waits until this many train again, and returns where the job first went back to."""
        position = int(self.run.wait_for(ROLLBACK, since)[2] or 0)
        self.run.wait_for(ROLLBACK, since, lambda match: int(match[1]) == workers)
        assert self.await_batch(since=self.run.at) < STEPS - 4
        return position

    def freeze_while(self, rank, condition):
        """Stops the worker at a moment when the condition holds."""
        pid = self.run.workers()[rank]
        deadline = time.monotonic() + PATIENCE
        while not self.run.ended and time.monotonic() < deadline:
            if condition():
                os.kill(pid, signal.SIGSTOP)
                wait_until(lambda: is_stopped(pid))
                if condition():
                    return
                os.kill(pid, signal.SIGCONT)
        raise AssertionError("the moment was missed:\n" + self.run.story())

    def has(self, pattern):
        with contextlib.suppress(FileNotFoundError):
            return any(self.output.glob(pattern))
        return False

    def finish(self, *others):
        """Returns all that must not depend on what befell the job."""
        if self.brake:
            self.brake.release()
        for run in self.run, *others:
            run.finish()
        assert_views_match_metrics(self.trainer)
        keys = ("params_sha256", "best_score", "best_batches", "batches", "words", "evaluations")
        best = self.output / "model-best"
        return {
            "summary": {key: self.trainer.summary()[key] for key in keys},
            "metrics": [
                {key: value for key, value in line.items() if key not in TIMINGS}
                for line in self.trainer.metrics()
            ],
            "best": {p.relative_to(best): p.read_bytes() for p in best.rglob("*") if p.is_file()},
        }


def is_stopped(pid):
    """With all its threads."""
    with contextlib.suppress(OSError):
        threads = Path(f"/proc/{pid}/task").glob("*/stat")
        return all(path.read_text().rpartition(")")[2].split()[0] == "T" for path in threads)
    return False
