"""The taggers' and text categorizers' speed and scores, beside spaCy's on the same configs."""

import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tables import note, print_table
from trainers import (
    BIN,
    SEEDS,
    Job,
    Result,
    describe_scores,
    fastest_spacy_setting,
    run,
    train_peertrain,
    train_spacy,
)

CORPORA = {
    "ud_en_atis": ("en_atis-ud-train.conllu", "en_atis-ud-dev.conllu"),
    "banking77": ("train.csv", "test.csv"),
}
# Large batches suit spaCy, whose optimizer passes over every weight at each of them.
SETTINGS = {"training.batcher.size.start": 1000, "training.patience": 0}


@dataclass(frozen=True)
class Case:
    component: str
    corpus: str
    steps: int
    # In place of the quickstart's bag of words.
    architecture: str = ""

    def title(self) -> str:
        return " ".join(filter(None, [self.component, self.architecture]))


CASES = [
    Case("tagger", "ud_en_atis", 400),
    Case("morphologizer", "ud_en_atis", 400),
    Case("senter", "ud_en_atis", 1200),
    Case("textcat", "banking77", 800),
    Case("textcat", "banking77", 800, "TextCatCNN.v2"),
    Case("textcat", "banking77", 800, "TextCatEnsemble.v2"),
    Case("textcat_multilabel", "banking77", 800),
    Case("textcat_multilabel", "banking77", 800, "TextCatEnsemble.v2"),
]


def write_config(case: Case, path: Path) -> None:
    """What `spacy init config --optimize efficiency` writes."""
    from spacy.cli import init_config  # Slow to import, and only this part needs it.

    config = init_config(pipeline=[case.component], optimize="efficiency")
    if case.architecture:
        component = config["components"][case.component]
        encoder = init_config(pipeline=["tagger"]).interpolate()["components"]["tok2vec"]["model"]
        model: dict[str, Any] = {"@architectures": f"spacy.{case.architecture}", "tok2vec": encoder}
        if "Ensemble" in case.architecture:
            model["linear_model"] = component["model"]
        else:
            model["exclusive_classes"] = component["model"]["exclusive_classes"]
        component["model"] = model
    config.to_disk(path)


def compare(case: Case, folder: Path, core: int) -> list[str]:
    note(f"components: {case.title()}")
    config = folder / f"{case.title()}.cfg"
    limits = {"training.max_steps": case.steps, "training.eval_frequency": case.steps // 4}
    job = Job(config, folder / case.corpus, SETTINGS | limits)
    setting = fastest_spacy_setting(job, [core])
    theirs: list[Result] = []
    ours: list[Result] = []
    for seeded in (job.changed({"system.seed": seed}) for seed in SEEDS):
        # spaCy's evaluation after its first step shifts its others by one.
        one_more = seeded.changed({"training.max_steps": case.steps + 1})
        theirs.append(train_spacy(one_more, [core], setting))
        ours.append(train_peertrain(seeded, [core]))
    speeds = [statistics.median(each.words_per_second for each in runs) for runs in (theirs, ours)]
    row = [case.title(), describe_scores(theirs), describe_scores(ours)]
    row += [f"{speeds[0]:,.0f}", f"{speeds[1]:,.0f}", f"{speeds[1] / speeds[0]:.1f}×"]
    note(" | ".join(row))
    return row


def measure_components(shared: Path, cores: list[int]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for corpus, files in CORPORA.items():
            (folder / corpus).mkdir()
            for part, name in zip(("train", "dev"), files, strict=True):
                source, target = shared / "data" / corpus / name, folder / corpus / f"{part}.spacy"
                run([BIN / "peertrain", "convert", source, "--output", target], cores)
        for case in CASES:
            write_config(case, folder / f"{case.title()}.cfg")

        free = list(cores)

        def on_a_free_core(case: Case) -> list[str]:
            core = free.pop()
            try:
                return compare(case, folder, core)
            finally:
                free.append(core)

        with ThreadPoolExecutor(len(cores)) as pool:
            rows = list(pool.map(on_a_free_core, CASES))
    print_table(["1 core", "spaCy's score", "ours", "spaCy's words/s", "ours", "ratio"], rows)
