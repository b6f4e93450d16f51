"""Many real workers with simulated compute, beside what docs/scaling.md says an update costs."""

import math
from dataclasses import dataclass

import numpy
from programs import launch
from tables import note, print_table

MODEL_BYTES = 1e6
BATCH_SECONDS = 0.5
# As in lib/protocol/shard_plan.h.
SMALLEST_CHUNK, LARGEST_CHUNK = 16 << 10, 256 << 10


@dataclass
class Layout:
    workers: int
    most_owners: int
    model_bytes: float = MODEL_BYTES

    @property
    def chunks(self) -> int:
        even = self.most_owners * math.ceil(self.model_bytes / LARGEST_CHUNK / self.most_owners)
        return min(even, int(self.model_bytes // SMALLEST_CHUNK))

    @property
    def owners(self) -> int:
        return min(self.most_owners, self.chunks)

    @property
    def megabytes(self) -> float:
        return 2 * (self.workers - 1) * self.model_bytes / 1e6

    @property
    def messages(self) -> int:
        return (self.workers - 1) * (self.workers + self.owners + 2 * self.chunks)

    @property
    def sends(self) -> int:
        """What a worker has for one peer leaves together, and so does an owner's answer."""
        return (self.workers - 1) * (self.workers + self.owners)


def measure_one(layout: Layout, shared_memory: bool) -> tuple[list[str], float]:
    """A row of the table, and the CPU seconds of an update."""
    workers = layout.workers
    note(f"scaling: {workers} workers, {layout.most_owners} owners")
    job = {"bytes": MODEL_BYTES, "batch_seconds": BATCH_SECONDS, "owners": layout.most_owners}
    run = launch("scaling_bench", workers, job, shared_memory)
    total = {name: sum(figures[name] for figures in run) for name in run[0]}
    seconds = max(figures["seconds"] for figures in run)
    threads = [figures["threads"] for figures in run]
    row = [
        "shared memory" if shared_memory else "sockets",
        f"{workers}",
        f"{layout.most_owners}",
        f"{BATCH_SECONDS / seconds:.1%}",
        f"{1e3 * total['cpu_seconds']:.0f}",
        f"{total['bytes'] / 1e6:.1f} ({layout.megabytes:.0f})",
        f"{total['messages']:,.0f} ({layout.messages:,})",
        f"{total['sockets'] / workers:.0f} ({workers + 1})",
        f"{min(threads):.0f} to {max(threads):.0f}",
    ]
    return row, total["cpu_seconds"]


def project(layout: Layout, per_send: float, per_megabyte: float) -> list[str]:
    """An owner has its share of the answers and of all other traffic, and pays for its own ends."""
    workers, owners = layout.workers, layout.owners
    sends = 3 * (workers - 1) + owners - 1
    megabytes = 2 * (workers + owners - 2) * layout.model_bytes / owners / 1e6
    seconds = (sends * per_send + megabytes * per_megabyte) / 2
    return [
        f"{layout.model_bytes / 1e6:.0f} MB",
        f"{workers:,}",
        f"{owners:,}",
        f"{layout.messages:,}",
        f"{workers * (workers - 1) // 2:,}",
        f"{megabytes:.0f}",
        f"{1e3 * seconds:.0f}",
        f"{BATCH_SECONDS / (BATCH_SECONDS + seconds):.0%}",
    ]


def measure_scaling() -> None:
    layouts = [Layout(8, 8), Layout(16, 8), Layout(32, 8), Layout(64, 8), Layout(64, 64)]
    in_memory = [measure_one(layout, shared_memory=True) for layout in layouts]
    on_sockets = [measure_one(layout, shared_memory=False) for layout in layouts]
    header = ["through", "workers", "owners", "efficiency", "CPU ms", "MB", "messages"]
    print_table([*header, "sockets", "threads"], [row for row, _ in in_memory + on_sockets])

    # Divided by the times, so that the fit minds the small runs as much as the large.
    times = numpy.array([seconds for _, seconds in on_sockets])
    loads = numpy.array([[layout.sends, layout.megabytes] for layout in layouts]) / times[:, None]
    costs = numpy.linalg.lstsq(loads, numpy.ones(len(times)), rcond=None)[0]
    per_send, per_megabyte = costs
    miss = abs(loads @ costs - 1).max()
    print(f"{1e6 * per_send:.0f} µs a send, {1e3 * per_megabyte:.1f} ms a MB; within {miss:.0%}\n")
    futures = [
        Layout(workers, owners or workers, size)
        for size, owners in [(1e6, 8), (1e6, 0), (1e8, 0)]
        for workers in (64, 256, 1024)
    ]
    header = ["model", "workers", "owners", "messages", "connections", "an owner's MB", "its ms"]
    print_table([*header, "efficiency"], [project(each, *costs) for each in futures])
