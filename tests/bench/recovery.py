"""What kills, joins, protection and TLS cost."""

import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from socket import socket

from programs import TIMEOUT, Figures, command_of, environment, figures_in
from tables import describe_times, note, print_table
from trainers import BIN, Job
from turns import children_of, seconds_in_turns

KILL_EVERY = 15
KILLS = 4
LARGE: dict[str, float] = {"bytes": 1e9, "batches_per_update": 2, "batch_seconds": 0}
LAUNCH: list[str | Path] = [BIN / "peertrain-launch", "--max-restarts=100"]
UNPROTECTED = ["--no-snapshots", "--checkpoint-every=86400"]
# The defaults at their most frequent, for a job that runs in every other turn.
PROTECTED_AT_HALF_TIME = ["--snapshot-every=2", "--checkpoint-every=60"]


def kill_rank(launcher: int, rank: int) -> None:
    for worker in children_of(children_of(launcher)[0]):
        variables = Path(f"/proc/{worker}/environ").read_bytes().split(b"\0")
        if f"PEERTRAIN_RANK={rank}".encode() in variables:
            os.kill(worker, signal.SIGKILL)
            return
    sys.exit(f"error: rank {rank} is not there to be killed")


class Watched:
    """A launcher, and what its workers have reported so far."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.reports: list[Figures] = []
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            self.reports += figures_in(line)

    def wait_for(self, condition: Callable[[], bool], patience: float = TIMEOUT) -> None:
        deadline = time.monotonic() + patience
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"error: {self.process.args!r} has ended, or does not get on")
            time.sleep(0.05)

    def updates(self, start: float = 0, end: float = float("inf")) -> list[Figures]:
        found = [each for each in self.reports if "batch" in each and start <= each["time"] <= end]
        return sorted(found, key=lambda each: each["time"])

    def has_workers(self, workers: int) -> bool:
        return self.updates()[-1]["workers"] == workers

    def restarts(self) -> list[float]:
        return [each["time"] for each in self.reports if "restart_at" in each]

    def snapshots(self) -> list[float]:
        return [each["time"] for each in self.reports if "snapshot" in each]

    def has_full_checkpoint(self) -> bool:
        """The one of the job's start has the number 1, and holds no values."""
        return Path(f"/proc/{self.process.pid}/cwd/checkpoint/peertrain-00000002.ckpt").exists()


@contextmanager
def watch(command: list[str | Path]) -> Iterator[Watched]:
    """SIGKILL ends it, since the job would otherwise save first."""
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment(shared_memory=True),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        try:
            yield Watched(process)
        finally:
            process.kill()
            process.wait()


@contextmanager
def paced_job(workers: int, settings: dict[str, float], *options: str) -> Iterator[Watched]:
    program = command_of("recovery_bench", settings)
    with watch([*LAUNCH, f"--workers={workers}", *options, "--", *program]) as job:
        job.wait_for(lambda: len(job.updates()) > 3)
        yield job


def speed(updates: list[Figures]) -> float:
    """Replays count for nothing."""
    return (updates[-1]["batch"] - updates[0]["batch"]) / (updates[-1]["time"] - updates[0]["time"])


def speed_for(job: Watched, seconds: float) -> float:
    start = time.monotonic()
    time.sleep(seconds)
    return speed(job.updates(start))


def measure_sleeping_kills() -> list[str]:
    with paced_job(4, {"checkpoints": 1}) as job:
        calm = speed_for(job, KILL_EVERY)
        start = time.monotonic()
        pauses = []
        for rank in range(KILLS):
            killed_at = time.monotonic()
            kill_rank(job.process.pid, rank)
            time.sleep(KILL_EVERY)
            restored = min(t for t in job.restarts() if t > killed_at)
            pauses.append(job.updates(restored)[0]["time"] - killed_at)
        return [describe_times(pauses), f"{speed(job.updates(start)) / calm:.1%}"]


def measure_joins() -> str:
    with socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings: dict[str, float] = {"batches_per_update": 8}
    with paced_job(4, settings, f"--listen={address}") as job, ExitStack() as joiners:
        gaps = []
        for workers in range(5, 9):
            started = time.monotonic()
            joiners.enter_context(watch([*LAUNCH, f"--join={address}", "--workers=1"]))
            job.wait_for(partial(job.has_workers, workers))
            times = [each["time"] for each in job.updates(started)]
            gaps.append(max(b - a for a, b in itertools.pairwise(times)))
            time.sleep(1)
        return describe_times(gaps)


def trainer_command(job: Job, output: str, *flags: str) -> list[str | Path]:
    return [*LAUNCH, "--workers=2", job.config, "--output", output, *job.arguments(), *flags]


def trainer_environment() -> dict[str, str]:
    return environment(shared_memory=True) | {"PEERTRAIN_PYTHON": sys.executable}


def time_trainer(job: Job, kills: bool) -> tuple[float, int, str]:
    """The seconds, the kills and the parameters' digest."""
    with tempfile.TemporaryDirectory() as output:
        command, env = trainer_command(job, output), trainer_environment()
        started = time.monotonic()
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, env=env, stdout=quiet, stderr=quiet) as process:
            for count in itertools.count():
                try:
                    process.wait(KILL_EVERY if kills else TIMEOUT)
                    break
                except subprocess.TimeoutExpired:
                    kill_rank(process.pid, count % 2)
        if process.returncode != 0:
            sys.exit("error: the trainer failed")
        summary = json.loads((Path(output) / "summary.json").read_text())
        return time.monotonic() - started, count, summary["params_sha256"]


def measure_kills(reference: Job) -> None:
    note("kills: sleeping compute")
    rows = [["4 workers, 5 MB, batches that sleep 10 ms", str(KILLS), *measure_sleeping_kills()]]
    note("kills: the trainer")
    job = reference.changed({"training.max_epochs": 50})
    calm, _, digest = time_trainer(job, kills=False)
    disturbed, kills, same = time_trainer(job, kills=True)
    if same != digest:
        sys.exit("error: the kills have changed the result")
    rows.append(["the reference job on 2 workers", str(kills), "", f"{calm / disturbed:.1%}"])
    print_table(["a kill every 15 s", "kills", "from a kill to a batch", "throughput kept"], rows)
    note("joins")
    print_table(["the longest gap between updates at a join"], [[measure_joins()]])


def trainer_cost(job: Job, flags: list[str]) -> float:
    """The share of its time that a job with these flags loses against an unprotected one."""
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        commands = [trainer_command(job, first, *UNPROTECTED), trainer_command(job, second, *flags)]
        bare, flagged = seconds_in_turns(commands, trainer_environment())
    return 1 - bare / flagged


def describe_shares(shares: list[float]) -> str:
    return f"{statistics.median(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})"


def measure_protection(reference: Job, repeats: int) -> None:
    rows = []
    for name, flags in [
        ("the reference job on 2 workers, a snapshot every second", PROTECTED_AT_HALF_TIME),
        ("the same unprotected, which shows the noise", UNPROTECTED),
    ]:
        note(f"protection: {name}")
        costs = [trainer_cost(reference, flags) for _ in range(repeats)]
        rows.append([name, describe_shares(costs)])

    note("protection: sleeping compute")
    with paced_job(4, {"snapshots": 0}) as job:
        without = speed_for(job, 35)
    with paced_job(4, {"checkpoints": 1}) as job:
        cost = 1 - speed_for(job, 35) / without
    rows.append(["4 workers, 5 MB, batches that sleep 10 ms", f"{cost:.1%}"])
    print_table(["with no faults", "protection costs"], rows)


def seconds_lost(updates: list[Figures], usual_speed: float) -> float:
    return (updates[-1]["time"] - updates[0]["time"]) * (1 - speed(updates) / usual_speed)


def measure_large_snapshots() -> None:
    note("protection: 1 GB, until its second snapshot")
    with paced_job(2, LARGE) as job:
        job.wait_for(lambda: len(job.snapshots()) >= 2, patience=3 * TIMEOUT)
        first, second = job.snapshots()[:2]
        # One whole cycle, from just before a snapshot; and as long a time before it, with none.
        lead = 10
        cycle = speed(job.updates(first - lead, second - lead))
        calm = speed(job.updates(max(job.updates()[5]["time"], 2 * first - second), first - lead))
        lost = seconds_lost(job.updates(first - lead, first + 6 * lead), calm)
    header = ["an update", "a snapshot loses", "snapshots come every", "cost over that cycle"]
    cells = [
        f"{2 / calm:.2f} s",
        f"{lost:.1f} s",
        f"{second - first:.0f} s",
        f"{1 - cycle / calm:.1%}",
    ]
    print_table(["1 GB with Adam on 2 workers", *header], [["", *cells]])


def measure_large_checkpoint() -> None:
    """Its interval is fixed, since the library's own would be over a quarter of an hour."""
    note("protection: 1 GB, until its first checkpoint")
    settings = LARGE | {"snapshots": 0, "checkpoints": 1, "checkpoint_seconds": 90}
    with paced_job(2, settings) as job:
        job.wait_for(job.has_full_checkpoint)
        written = time.monotonic()
        time.sleep(5)
        cut = job.snapshots()[0]
        lead = 5
        calm = speed(job.updates(job.updates()[5]["time"], cut - lead))
        lost = seconds_lost(job.updates(cut - lead), calm)
    header = ["", "a checkpoint and its snapshot lose", "on disk after"]
    print_table(
        header, [["1 GB with Adam on 2 workers", f"{lost:.1f} s", f"{written - cut:.0f} s"]]
    )


def measure_tls(repeats: int) -> None:
    """On an address off loopback, in a network namespace of its own."""
    script = 'ip link set lo up && ip address add 10.99.0.1/32 dev lo && exec "$@"'
    inside: list[str | Path] = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh"]

    def seconds(size: int, rounds: int, *options: str) -> float:
        program = command_of("exchange_bench", {"bytes": size, "rounds": rounds})
        done = subprocess.run(
            [*inside, *LAUNCH, "--workers=2", "--listen=10.99.0.1:0", *options, "--", *program],
            env=environment(shared_memory=False),
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        if done.returncode != 0:
            sys.exit(f"error: the exchange failed in a network namespace:\n{done.stderr}")
        return max(each["seconds"] for each in figures_in(done.stdout))

    rows = []
    for name, size, rounds in [("64 B", 64, 5000), ("5 MB", 5_000_000, 100)]:
        note(f"TLS: {name}")
        runs = [
            (seconds(size, rounds, "--insecure"), seconds(size, rounds)) for _ in range(repeats)
        ]
        plain, encrypted = ([run[side] for run in runs] for side in (0, 1))
        ratio = statistics.median(encrypted) / statistics.median(plain)
        rows.append([name, describe_times(plain), describe_times(encrypted), f"{ratio:.2f}×"])
    print_table(["an exchange over sockets", "`--insecure`", "mutual TLS", "ratio"], rows)
