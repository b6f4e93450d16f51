"""A full exchange between two workers, beside Gloo's all-reduce."""

import itertools
import math
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from limits import copy_seconds, tcp_seconds
from programs import PROGRAMS, TIMEOUT, figures_in, launch
from tables import describe_time, describe_times, note, print_table

# Bytes, and the rounds of one run.
SIZES = {"64 B": (64, 10_000), "5 MB": (5_000_000, 150), "64 MB": (64_000_000, 15)}
# A short trial may misjudge Gloo's settings, so this many go on to the timed runs.
FINALISTS = 3


@dataclass(frozen=True)
class GlooSetting:
    algorithm: str
    # By Gloo's own thread, or by the caller: in a blocking read, or polling the socket.
    waiting: str
    pinned: bool
    segment_kib: int = 0

    def __str__(self) -> str:
        segments = [f"{self.segment_kib} KiB segments"] if self.segment_kib else []
        pinned = "pinned" if self.pinned else "not pinned"
        return ", ".join([self.algorithm, *segments, self.waiting, pinned])


def gloo_settings() -> list[GlooSetting]:
    bound = itertools.product(
        ["ring", "ring_chunked", "halving_doubling", "bcube"],
        ["thread", "blocking", "polling"],
        [True, False],
    )
    settings = [GlooSetting(*each) for each in bound]
    # gloo::allreduce works only with the thread, and only its ring has segments.
    for pinned in (True, False):
        settings += [GlooSetting("allreduce_bcube", "thread", pinned)]
        settings += [GlooSetting("allreduce_ring", "thread", pinned, k) for k in (256, 1024, 4096)]
    return settings


def time_gloo(setting: GlooSetting, size: int, rounds: int, cores: list[int]) -> float:
    """The slower process's mean. Infinite for a setting that hangs at this size."""
    with tempfile.TemporaryDirectory() as folder:
        processes = []
        for rank in range(2):
            usable = [cores[rank]] if setting.pinned else cores
            command = ["taskset", "-c", ",".join(map(str, usable)), PROGRAMS / "gloo_bench", rank]
            command += [folder, size, rounds, setting.algorithm, 1024 * setting.segment_kib]
            words = [str(word) for word in [*command, setting.waiting]]
            processes.append(
                subprocess.Popen(
                    words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
                )
            )
        try:
            outputs = [process.communicate(timeout=TIMEOUT)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
    if any(process.returncode != 0 for process in processes):
        return math.inf
    return max(figures["seconds"] for figures in figures_in("".join(outputs)))


def time_peertrain(size: int, rounds: int, shared_memory: bool) -> float:
    workers = launch("exchange_bench", 2, {"bytes": size, "rounds": rounds}, shared_memory)
    return max(figures["seconds"] for figures in workers)


def gloo_finalists(name: str, cores: list[int]) -> list[GlooSetting]:
    if not (PROGRAMS / "gloo_bench").exists():
        sys.exit("error: gloo_bench was not built: it needs Debian's libgloo-dev")
    note(f"exchange: {name}; Gloo's trials")
    size, rounds = SIZES[name]
    trials = {each: time_gloo(each, size, rounds // 5, cores) for each in gloo_settings()}
    ranked = sorted(trials, key=lambda each: trials[each])
    for each in ranked:
        note(f"  {1e6 * trials[each]:10.1f} µs  {each}")
    if math.isinf(trials[ranked[0]]):
        sys.exit(f"error: gloo_bench fails with every setting at {size} bytes")
    return ranked[:FINALISTS]


def compare_exchange(
    finalists: dict[str, list[GlooSetting]], cores: list[int], repeats: int
) -> dict[str, float]:
    """Returns how many times as fast as Gloo peertrain is, by size."""
    rows, leads = [], {}
    for name, (size, rounds) in SIZES.items():
        gloo: dict[GlooSetting, list[float]] = {setting: [] for setting in finalists[name]}
        shared, sockets = [], []
        # In turns, so that a slow moment counts against all alike.
        for _ in range(repeats):
            shared.append(time_peertrain(size, rounds, shared_memory=True))
            for setting, times in gloo.items():
                times.append(time_gloo(setting, size, rounds, cores))
            sockets.append(time_peertrain(size, rounds, shared_memory=False))
        best = min(gloo, key=lambda each: statistics.median(gloo[each]))
        leads[name] = statistics.median(gloo[best]) / statistics.median(shared)
        cells = [describe_times(times) for times in (shared, gloo[best], sockets)]
        # Each worker sends half a gradient and half the values.
        limits = [
            describe_time(s) for s in (tcp_seconds(size, cores), copy_seconds(size, cores[0]))
        ]
        rows.append([name, *cells, *limits, str(best)])
    header = ["size", "peertrain", "Gloo", "`PEERTRAIN_SHARED_MEMORY=0`", "raw TCP", "one memcpy"]
    print_table([*header, "Gloo's fastest setting"], rows)
    return leads


def measure_exchange(cores: list[int], repeats: int) -> None:
    compare_exchange({name: gloo_finalists(name, cores) for name in SIZES}, cores, repeats)


def measure_large_tensor() -> None:
    note("a dense tensor over 2 GiB")
    size = 2_200_000_000
    workers = launch("exchange_bench", 2, {"bytes": size, "rounds": 1})
    seconds, peak = (max(each[name] for each in workers) for name in ("seconds", "peak_bytes"))
    print_table(
        ["dense tensor, every value checked", "an exchange", "peak RSS"],
        [[f"{size / 1e9:.1f} GB", f"{seconds:.1f} s", f"{peak / 1e9:.1f} GB"]],
    )
