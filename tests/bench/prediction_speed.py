"""`peertrain predict` on one core and from raw text, beside spaCy's nlp.pipe on the same model."""

import json
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from limits import peak_flops
from tables import describe_rates, note, print_table
from trainers import BIN, HERE, SpacySetting, run, spacy_environment

BATCH_SIZES = [1, 4, 16, 64, 1000]
TRIAL_TEXTS = 150


@dataclass(frozen=True)
class PredictionSpeeds:
    """Medians, in words a second."""

    spacy: float
    peertrain: float
    peak_flops: float


def texts_of(corpus: Path, scratch: Path) -> list[str]:
    """Each of the corpus's documents once, so that no cache knows more than in real use."""
    texts = []
    for part in ("train.tsv", "devel.tsv", "test.tsv"):
        converted = scratch / "converted.jsonl"
        command: list[str | Path] = [BIN / "peertrain", "convert", corpus / part, "-o", converted]
        subprocess.run(command, capture_output=True, check=True)
        texts += [json.loads(line)["text"] for line in converted.read_text().splitlines()]
    return texts


def pipe(model: Path, texts: Path, core: int, gemm: str, batch_size: int) -> tuple[int, float]:
    """Returns the words and the seconds."""
    command = ["taskset", "-c", core, sys.executable, HERE / "spacy_pipe.py"]
    words = [str(word) for word in [*command, model, texts, gemm, batch_size]]
    env = spacy_environment(SpacySetting(gemm, 1))
    figures = json.loads(subprocess.run(words, env=env, stdout=subprocess.PIPE, check=True).stdout)
    return figures["words"], figures["seconds"]


def compare_prediction(
    model: Path, corpus: Path, scratch: Path, cores: list[int], repeats: int
) -> PredictionSpeeds:
    note("speed: predict")
    texts = texts_of(corpus, scratch)
    whole, trial = scratch / "texts.txt", scratch / "trial.txt"
    whole.write_text("\n".join(texts) + "\n")
    trial.write_text("\n".join(texts[:TRIAL_TEXTS]) + "\n")
    gemm = min(["blis", "openblas"], key=lambda each: pipe(model, trial, cores[0], each, 16)[1])
    size = min(BATCH_SIZES, key=lambda each: pipe(model, trial, cores[0], gemm, each)[1])

    command: list[str | Path] = [BIN / "peertrain", "predict", model, whole, "--workers", "1"]
    command += ["--output", scratch / "found.jsonl"]
    theirs, ours, peaks = [], [], []
    for repeat in range(repeats):
        core = cores[repeat % 2]
        words, seconds = pipe(model, whole, core, gemm, size)
        theirs.append(words / seconds)
        ours.append(words / run(command, [core]))
        peaks.append(peak_flops(core))
    print_table(
        [f"{words:,} words of raw text, 1 core", "words/s"],
        [
            [
                f"spaCy's `nlp.pipe` alone, with {gemm} and batches of {size}",
                describe_rates(theirs),
            ],
            ["`peertrain predict`, the whole command", describe_rates(ours)],
        ],
    )
    return PredictionSpeeds(statistics.median(theirs), statistics.median(ours), max(peaks))
