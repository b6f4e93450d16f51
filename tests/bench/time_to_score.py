"""How soon the whole command has a good model, beside `spacy train`."""

import math
import statistics
from dataclasses import dataclass, replace
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from tables import note, print_table
from trainers import Job, Result, fastest_spacy_setting, train_peertrain, train_spacy

# A model is good when it is this near to spaCy's best score.
TOLERANCE = 0.005


@dataclass(frozen=True)
class Race:
    spacy: Result
    peertrain: Result

    @property
    def goal(self) -> float:
        return self.spacy.best_score - TOLERANCE

    def seconds_to_goal(self, run: Result) -> float:
        return min((at for at, score in run.curve if score >= self.goal), default=math.inf)


def race(job: Job, filled: Path, cores: list[int], repeats: int) -> Race:
    """Leaves peertrain's model in job.output."""
    note("the whole command")
    their_job = replace(job, config=filled, output=None)
    setting = fastest_spacy_setting(their_job, cores)
    # Before and after spaCy's run, since the machine's speed drifts.
    runs = [train_peertrain(job, cores) for _ in range(repeats // 2)]
    theirs = train_spacy(their_job, cores, setting)
    runs += [train_peertrain(job, cores) for _ in range(repeats - len(runs))]
    middle = statistics.median_high(run.seconds for run in runs)
    result = Race(theirs, next(run for run in runs if run.seconds == middle))

    def row(name: str, run: Result) -> list[str]:
        times = [f"{result.seconds_to_goal(run):.1f}", f"{run.seconds:.1f}"]
        rest = [f"{run.first_batch_seconds:.2f}", f"{run.peak_rss_mb:,.0f}"]
        return [name, *times, f"{100 * run.best_score:.1f}", *rest]

    goal = f"to F {100 * result.goal:.1f}, s"
    print_table(
        ["on 2 cores", goal, "to the end, s", "best F", "first batch, s", "peak MB"],
        [row("spaCy", theirs), row("peertrain, 2 workers", result.peertrain)],
    )
    return result


def plot(result: Race, path: Path) -> None:
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.axhline(100 * result.goal, color="0.6", linestyle=":", linewidth=1)
    for name, run in (("peertrain, 2 workers", result.peertrain), ("spacy train", result.spacy)):
        times = [at for at, _ in run.curve]
        scores = [100 * score for _, score in run.curve]
        reached = f"F {100 * result.goal:.1f} after {result.seconds_to_goal(run):.1f} s"
        axes.plot(times, scores, marker="o", markersize=3, label=f"{name}: {reached}")
    axes.set(
        xlabel="seconds from the command's start, on the same 2 cores", ylabel="dev F on BC5CDR"
    )
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "peertrain"}):
        figure.savefig(
            path, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    note(f"the plot is in {path}")
