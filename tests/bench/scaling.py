"""Many real workers with simulated compute, beside what docs/scaling.md says an update costs."""

import math
import statistics

from programs import launch
from tables import note, print_table

MODEL_BYTES = 1e6
BATCH_SECONDS = 0.5
# As in lib/protocol/shard_plan.h.
SMALLEST_CHUNK, LARGEST_CHUNK = 16 << 10, 256 << 10


def predicted_messages(workers: int, owners: int) -> int:
    chunks = owners * math.ceil(MODEL_BYTES / LARGEST_CHUNK / owners)
    chunks = min(chunks, int(MODEL_BYTES // SMALLEST_CHUNK))
    return (workers - 1) * (workers + min(owners, chunks) + 2 * chunks)


def measure_one(workers: int, owners: int, shared_memory: bool) -> list[str]:
    note(f"scaling: {workers} workers, {owners} owners")
    job = {"bytes": MODEL_BYTES, "batch_seconds": BATCH_SECONDS, "owners": owners}
    run = launch("scaling_bench", workers, job, shared_memory)
    total = {name: sum(figures[name] for figures in run) for name in run[0]}
    seconds = max(figures["seconds"] for figures in run)
    threads = [figures["threads"] for figures in run]
    return [
        f"{workers}",
        f"{owners}",
        "shared memory" if shared_memory else "sockets",
        f"{BATCH_SECONDS / seconds:.1%}",
        f"{1e3 * total['cpu_seconds']:.0f}",
        f"{total['bytes'] / 1e6:.1f} ({2 * (workers - 1) * MODEL_BYTES / 1e6:.0f})",
        f"{total['messages']:,.0f} ({predicted_messages(workers, owners):,})",
        f"{total['sockets'] / workers:.0f} ({workers + 1})",
        f"{statistics.median(threads):.0f}, at most {max(threads):.0f}",
    ]


def measure_scaling() -> None:
    header = ["workers", "owners", "through", "efficiency", "CPU ms", "MB", "messages"]
    rows = [
        measure_one(workers, owners, shared_memory)
        for shared_memory in (True, False)
        for workers, owners in [(8, 8), (16, 8), (32, 8), (64, 8), (64, 64)]
    ]
    print_table([*header, "sockets", "threads"], rows)
