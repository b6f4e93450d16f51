"""The trainer's words a second, beside spaCy's and beside the core's peak."""

import statistics
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from limits import peak_flops
from tables import describe_rates, note, print_table
from trainers import SHORT_EVALUATION, Job, fastest_spacy_setting, train_peertrain, train_spacy

SPACY = "spaCy, 1 core"
ONE = "1 worker, 1 core"
TWO = "2 workers"


@dataclass(frozen=True)
class TrainingSpeeds:
    """Medians, in words a second."""

    spacy: float
    one_worker: float
    two_workers: float
    peak_flops: float


def unconnected_pair(job: Job, cores: list[int]) -> float:
    """Two jobs of one worker at once, at the slower one's pace: what a free exchange would give."""
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda core: train_peertrain(job, [core]), cores)
    return 2 * min(run.words_per_second for run in runs)


def compare_training(
    title: str, job: Job, filled: Path, cores: list[int], repeats: int
) -> TrainingSpeeds:
    note(f"speed: {title}")
    # Runs of some seconds each, so that the rivals meet the same minute.
    ours = job.changed(SHORT_EVALUATION | {"training.max_epochs": 2})
    theirs = replace(ours, config=filled)
    setting = fastest_spacy_setting(theirs, cores[:1])
    speeds: dict[str, list[float]] = defaultdict(list)
    peaks = []
    for repeat in range(repeats):
        core = cores[repeat % 2]
        speeds[SPACY].append(train_spacy(theirs, [core], setting).words_per_second)
        speeds[ONE].append(train_peertrain(ours, [core]).words_per_second)
        speeds[TWO].append(train_peertrain(ours, cores).words_per_second)
        speeds["2 unconnected workers"].append(unconnected_pair(ours, cores))
        over_sockets = train_peertrain(ours, cores, shared_memory=False)
        speeds["2 workers, `PEERTRAIN_SHARED_MEMORY=0`"].append(over_sockets.words_per_second)
        peaks.append(peak_flops(core))

    medians = {name: statistics.median(runs) for name, runs in speeds.items()}
    print_table(
        [title, "words/s", "against spaCy", "against 1 worker"],
        [
            [
                name,
                describe_rates(runs),
                *(f"{medians[name] / medians[to]:.2f}×" for to in (SPACY, ONE)),
            ]
            for name, runs in speeds.items()
        ],
    )
    return TrainingSpeeds(medians[SPACY], medians[ONE], medians[TWO], max(peaks))
