"""The modes beside sync: with slow workers, over a slow link, and on a real corpus."""

import statistics
from dataclasses import replace

from programs import MODES, Figures, launch
from slow_link import launch_delayed
from tables import note, print_table
from trainers import SEEDS, Job, describe_scores, train_peertrain


def in_mode(mode: str, **settings: float) -> dict[str, float]:
    return {"mode": MODES.index(mode), **settings}


def throughput(workers: list[Figures]) -> float:
    return min(figures["batches_per_second"] for figures in workers)


def measure_stragglers() -> None:
    job: dict[str, float] = {"batches": 1200, "bytes": 1e6, "batch_seconds": 0.01, "slowdown": 5}
    one_worker: dict[str, float] = {"slow_rank": 0, "slow_share": 0.25}
    patterns: dict[str, dict[str, float]] = {
        "a random worker in each round": {"slow_rank": -1},
        "the same worker, in a random 25% of rounds": one_worker,
        "the same, in an iterator job of 6 s": one_worker | {"seconds": 6},
    }
    modes = {
        "`sync`": in_mode("sync"),
        "`stale`, S = 2 (the default)": in_mode("stale"),
        "`stale`, S = 8": in_mode("stale", staleness=8),
        "`async`, S = 2": in_mode("async"),
    }
    rows = [[name] for name in modes]
    for name, pattern in patterns.items():
        note(f"stragglers: {name}")
        runs = [launch("paced_bench", 4, job | pattern | mode) for mode in modes.values()]
        for row, run in zip(rows, runs, strict=True):
            speed, used = throughput(run), run[0]["share_used"]
            dropped = f", {used:.0%} used" if used < 1 else ""
            row.append(f"{speed:.0f} ({speed / throughput(runs[0]):.2f}×){dropped}")
    print_table(["batches/s; 5× slower is", *patterns], rows)


def measure_slow_link() -> None:
    def speed(mode: dict[str, float], seconds: float, rounds: int) -> float:
        job = {"batches": 2 * rounds, "bytes": 1e6, "batch_seconds": seconds}
        return throughput(launch_delayed("paced_bench", 2, job | mode, delay=0.02))

    rows = []
    for milliseconds in (2, 5, 20):
        note(f"slow link: batches of {milliseconds} ms")
        seconds = milliseconds / 1000
        sync = speed(in_mode("sync"), seconds, 64)
        rounds = 64 * max(4, 40 // milliseconds)
        local = [speed(in_mode("local", local_steps=h), seconds, rounds) for h in (16, 64)]
        cells = [f"{each:.0f} ({each / sync:.1f}×)" for each in local]
        rows.append([f"{milliseconds} ms", f"{sync:.1f}", *cells])
    header = ["batches/s; a batch takes", "`sync`", "`local`, H = 16 (the default)"]
    print_table([*header, "`local`, H = 64"], rows)


def measure_memory() -> None:
    job: dict[str, float] = {"batches": 10_000, "bytes": 1e6, "batch_seconds": 1e-4}
    job |= {"slowdown": 100, "slow_rank": 0}
    rows = []
    for mode in MODES:
        note(f"memory: {mode}")
        workers = launch("paced_bench", 4, job | in_mode(mode))
        worst = max(workers, key=lambda each: each["end_bytes"] - each["early_bytes"])
        peak = max(each["peak_bytes"] for each in workers)
        sizes = (worst["early_bytes"], worst["end_bytes"], peak)
        rows.append([f"`{mode}`", *(f"{size / 1e6:.1f}" for size in sizes)])
    print_table(["RSS, MB", "after a tenth", "in its last batch", "any worker's peak"], rows)


def measure_mode_scores(reference: Job, cores: list[int]) -> None:
    rows = []
    for flags in (
        "--mode sync",
        "--mode stale",
        "--mode async",
        "--mode async --staleness 0",
        "--mode local",
        "--wire bf16",
        "--wire int8",
    ):
        note(f"scores: {flags}")
        job = replace(reference, flags=(*flags.split(), "--no-word-dropout"))
        runs = [train_peertrain(job.changed({"system.seed": seed}), cores) for seed in SEEDS]
        used = statistics.mean(run.share_used for run in runs)
        sent = statistics.mean(run.payload_bytes_per_batch for run in runs)
        rows.append([f"`{flags}`", describe_scores(runs), f"{used:.1%}", f"{sent / 1e3:,.0f}"])
    print_table(["flags", "best dev F", "gradients used", "kB sent for a batch"], rows)
