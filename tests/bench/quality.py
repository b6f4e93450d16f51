"""The NER's scores beside spaCy's: chosen on the dev sets, and measured on the test sets."""

import json
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from tables import note, print_table
from trainers import BIN, SEEDS, Job, SpacySetting, fill_config, run, train_peertrain, train_spacy

# fashion has no test set.
HELD_OUT = {
    "bc5cdr": "test.tsv",
    "craft": "test.tsv",
    "wnut17": "emerging.test.annotated",
    "fashion": "dev.spacy",
}
AVERAGES = {"training.optimizer.use_averages": "true"}
# Eight workers end with the same bits as one with these.
AS_EIGHT_WORKERS = ("--batches-per-update", "8")

Trainer = Callable[[Job, list[int]], object]

RECIPES: dict[str, Trainer] = {
    "peertrain": train_peertrain,
    "as 8 workers": lambda job, cores: train_peertrain(replace(job, flags=AS_EIGHT_WORKERS), cores),
    "`--no-word-dropout`": lambda job, cores: train_peertrain(
        replace(job, flags=("--no-word-dropout",)), cores
    ),
    "`use_averages`": lambda job, cores: train_peertrain(job.changed(AVERAGES), cores),
}


def held_out_score(model: Path, corpus: Path, core: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        scores = Path(scratch) / "scores.json"
        data = corpus / HELD_OUT[corpus.name]
        run([BIN / "peertrain", "evaluate", model, data, "--output", scores], [core])
        return 100 * float(json.loads(scores.read_text())["ents_f"])


def compare_recipes(recipes: dict[str, Trainer], reference: Job, cores: list[int]) -> None:
    # Scores do not depend on timing, so both cores can be busy.
    idle: SimpleQueue[int] = SimpleQueue()
    for core in cores:
        idle.put(core)

    def score(recipe: str, corpus: str, seed: int) -> float:
        core = idle.get()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                job = replace(
                    reference, corpus=reference.corpus.parent / corpus, output=Path(scratch)
                )
                recipes[recipe](job.changed({"system.seed": seed}), [core])
                found = held_out_score(Path(scratch) / "model-best", job.corpus, core)
        finally:
            idle.put(core)
        note(f"quality: {recipe} on {corpus}, seed {seed}: {found:.2f}")
        return found

    with ThreadPoolExecutor(len(cores)) as pool:
        started = {
            (recipe, corpus): [pool.submit(score, recipe, corpus, seed) for seed in SEEDS]
            for recipe in recipes
            for corpus in HELD_OUT
        }
        # A failure would otherwise show only after all other runs.
        for done in as_completed(each for runs in started.values() for each in runs):
            if done.exception() is not None:
                pool.shutdown(cancel_futures=True)
                done.result()
    rows = []
    for recipe in recipes:
        scores = [[each.result() for each in started[recipe, corpus]] for corpus in HELD_OUT]
        cells = [f"{statistics.mean(s):.1f} ({', '.join(f'{f:.1f}' for f in s)})" for s in scores]
        rows.append([recipe, *cells, f"{statistics.mean(map(statistics.mean, scores)):.1f}"])
    print_table(["F", *HELD_OUT, "mean"], rows)


def measure_quality(reference: Job, cores: list[int]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        filled = Path(scratch) / "filled.cfg"
        fill_config(reference.config, filled, cores)

        def spacy(job: Job, on: list[int]) -> object:
            return train_spacy(replace(job, config=filled), on, SpacySetting("openblas", 1))

        compare_recipes({"spaCy": spacy, **RECIPES}, reference, cores)
