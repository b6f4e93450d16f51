"""The trainer's speed and scores, beside spaCy's."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from tables import note, print_table
from trainers import (
    SEEDS,
    Job,
    Result,
    SpacySetting,
    describe_scores,
    fill_config,
    train_peertrain,
    train_spacy,
)

LARGE_BATCHES = {"training.batcher.size.start": 1000}
# For spaCy's runs in which only training is timed.
SHORT_EVALUATION = {"corpora.dev.limit": 5}
CORPORA = ["bc5cdr", "craft", "fashion", "wnut17"]


def spacy_at_its_fastest(job: Job, cores: list[int]) -> Result:
    """Tries each setting briefly, then runs the whole job with the best one."""
    settings = [SpacySetting("blis", 1)]
    settings += [SpacySetting("openblas", threads + 1) for threads in range(len(cores))]
    trial = job.changed(SHORT_EVALUATION | {"training.max_steps": 100})
    speeds = {each: train_spacy(trial, cores, each).words_per_second for each in settings}
    note(f"spaCy on {len(cores)} core(s), words/s in trials: {speeds}")
    return train_spacy(job, cores, max(speeds, key=lambda each: speeds[each]))


def median_run(runs: list[Result]) -> Result:
    return sorted(runs, key=lambda run: run.words_per_second)[(len(runs) - 1) // 2]


def describe_speed(runs: list[Result]) -> str:
    speeds = [run.words_per_second for run in runs]
    middle = median_run(runs).words_per_second
    return f"{middle:,.0f} ({min(speeds):,.0f} to {max(speeds):,.0f})"


def whole_command_row(name: str, run: Result) -> list[str]:
    return [
        name,
        f"{run.seconds:.1f}",
        f"{run.words:,}",
        str(run.evaluations),
        f"{100 * run.best_score:.1f}",
        f"{run.first_batch_seconds:.2f}",
        f"{run.peak_rss_mb:,.0f}",
    ]


def unconnected_pair(job: Job, cores: list[int]) -> Result:
    """Two jobs of one worker at once, at the slower one's pace: what a free exchange would give."""
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda core: train_peertrain(job, [core]), cores)
    slower = min(runs, key=lambda run: run.words_per_second)
    return replace(slower, words_per_second=2 * slower.words_per_second)


def compare_speeds(name: str, job: Job, filled: Path, cores: list[int], repeats: int) -> Result:
    """Prints the job's table, and returns its median run on two workers."""
    note(f"speed: {name}")
    spacy = spacy_at_its_fastest(replace(job, config=filled).changed(SHORT_EVALUATION), cores[:1])
    # In turns, and on either core, so that a slow minute or core counts against all alike.
    one, two, sockets, pair = [], [], [], []
    for repeat in range(repeats):
        one.append(train_peertrain(job, [cores[repeat % 2]]))
        two.append(train_peertrain(job, cores))
        sockets.append(train_peertrain(job, cores, shared_memory=False))
        pair.append(unconnected_pair(job, cores))

    def row(title: str, runs: list[Result]) -> list[str]:
        speed = median_run(runs).words_per_second
        ratios = [speed / other.words_per_second for other in (spacy, median_run(one))]
        return [title, describe_speed(runs), *(f"{ratio:.2f}×" for ratio in ratios)]

    print_table(
        [name, "words/s", "against spaCy", "against 1 worker"],
        [
            ["spaCy, 1 core", f"{spacy.words_per_second:,.0f}", "", ""],
            row("1 worker, 1 core", one),
            row("2 workers", two),
            row("2 workers, `PEERTRAIN_SHARED_MEMORY=0`", sockets),
            row("2 unconnected workers", pair),
        ],
    )
    return median_run(two)


def measure_speed(reference: Job, cores: list[int], repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        compare_with_spacy(reference, Path(scratch) / "filled.cfg", cores, repeats)


def compare_with_spacy(reference: Job, filled: Path, cores: list[int], repeats: int) -> None:
    fill_config(reference.config, filled, cores)
    # Fills the cache of tokenizer rules, as a user's first run does.
    train_peertrain(reference.changed({"training.max_steps": 1}), cores)

    ours = compare_speeds("reference.cfg", reference, filled, cores, repeats)
    compare_speeds("1000-word batches", reference.changed(LARGE_BATCHES), filled, cores, repeats)
    note("the whole command")
    theirs = spacy_at_its_fastest(replace(reference, config=filled), cores)
    print_table(
        ["on 2 cores", "seconds", "words", "evaluations", "best F", "first batch, s", "peak MB"],
        [whole_command_row("spaCy", theirs), whole_command_row("peertrain, 2 workers", ours)],
    )
    print(f"peertrain takes 1/{theirs.seconds / ours.seconds:.1f} of spaCy's time.\n", flush=True)


def measure_quality(reference: Job, cores: list[int]) -> None:
    def seeded(corpus: str) -> list[Job]:
        job = replace(reference, corpus=reference.corpus.parent / corpus)
        return [job.changed({"system.seed": seed}) for seed in SEEDS]

    def alone_on(core: int, corpora: list[str]) -> dict[str, list[Result]]:
        return {name: [train_peertrain(job, [core]) for job in seeded(name)] for name in corpora}

    note("quality: 1 worker")
    # Scores do not depend on timing, so both cores can be busy. craft is as large as all the rest.
    with ThreadPoolExecutor() as pool:
        rest = [name for name in CORPORA if name != "craft"]
        first, second = pool.map(alone_on, cores, [["craft"], rest])
    ones = first | second
    note("quality: 2 workers")
    twos = {name: [train_peertrain(job, cores) for job in seeded(name)] for name in CORPORA}
    print_table(
        ["best dev F", "1 worker", "2 workers"],
        [[name, describe_scores(ones[name]), describe_scores(twos[name])] for name in CORPORA],
    )
