"""A sparse table of several sizes on four workers."""

from programs import launch
from tables import describe_times, note, print_table

SIZES = [62_500_000, 250_000_000, 1_000_000_000, 4_000_000_000]


def measure_sparse(repeats: int) -> None:
    times: dict[int, list[float]] = {size: [] for size in SIZES}
    peaks = dict.fromkeys(SIZES, 0.0)
    shares = {}
    for repeat in range(repeats):
        note(f"sparse: turn {repeat + 1}")
        for size in SIZES:
            workers = launch("sparse_bench", 4, {"bytes": size})
            times[size].append(max(figures["step_seconds"] for figures in workers))
            peaks[size] = max(peaks[size], *(figures["peak_bytes"] for figures in workers))
            shares[size] = workers[0]["share_bytes"]
    rows = []
    for size in SIZES:
        megabytes = [f"{each / 1e6:,.0f}" for each in (size, shares[size], peaks[size])]
        rows.append([*megabytes, f"{peaks[size] / shares[size]:.2f}", describe_times(times[size])])
    header = ["table, MB", "a worker's share, MB", "largest peak RSS, MB", "peak ÷ share", "a step"]
    print_table(header, rows)
