"""Tables go to stdout, as Markdown, and progress to stderr."""

import statistics
import sys


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def describe_times(seconds: list[float]) -> str:
    """The median and the range."""
    middle = statistics.median(seconds)
    scale, unit = (1e6, "µs") if middle < 1e-3 else (1e3, "ms")
    digits = 2 if scale * middle < 10 else 1 if scale * middle < 100 else 0
    low, shown, high = (f"{scale * x:.{digits}f}" for x in (min(seconds), middle, max(seconds)))
    return f"{shown} {unit} ({low} to {high})"


def describe_time(seconds: float) -> str:
    return describe_times([seconds]).partition(" (")[0]


def describe_rates(rates: list[float]) -> str:
    """The median and the range."""
    return f"{statistics.median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"
