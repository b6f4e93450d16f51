"""Runs one training job, with peertrain or with spaCy, and measures it."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tables import note

HERE = Path(__file__).resolve().parent
BIN = Path(os.environ.get("PEERTRAIN_BUILD", HERE.parents[1] / "build")) / "bin"
SEEDS = [0, 1, 2]
LARGE_BATCHES = {"training.batcher.size.start": 1000}
# For runs in which only training is timed.
SHORT_EVALUATION = {"corpora.dev.limit": 5}


@dataclass(frozen=True)
class Job:
    config: Path
    corpus: Path
    overrides: Mapping[str, int | str | Path] = field(default_factory=dict)
    # For peertrain alone.
    flags: tuple[str, ...] = ()
    # Where to keep the models, if they are wanted.
    output: Path | None = None

    def changed(self, overrides: Mapping[str, int | str | Path]) -> "Job":
        return replace(self, overrides={**self.overrides, **overrides})

    def arguments(self) -> list[str]:
        paths = {f"paths.{part}": self.corpus / f"{part}.spacy" for part in ("train", "dev")}
        settings = {**paths, **self.overrides}.items()
        return [text for key, value in settings for text in (f"--{key}", str(value))]


@dataclass(frozen=True)
class Result:
    words_per_second: float
    words: int
    evaluations: int
    best_score: float
    # Both from the start of the command.
    seconds: float
    first_batch_seconds: float
    # Of the largest process.
    peak_rss_mb: float
    # Each evaluation's end, from the start of the command, and its score.
    curve: list[tuple[float, float]] = field(default_factory=list)
    share_used: float = 1
    payload_bytes_per_batch: float = 0


@dataclass(frozen=True)
class SpacySetting:
    gemm: str
    threads: int


def describe_scores(runs: list[Result]) -> str:
    scores = [100 * run.best_score for run in runs]
    return f"{statistics.mean(scores):.1f} ({', '.join(f'{score:.1f}' for score in scores)})"


def run(command: list[str | Path], cores: list[int], env: dict[str, str] | None = None) -> float:
    """Returns the command's wall time in seconds."""
    pinned = ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]
    started = time.perf_counter()
    done = subprocess.run(pinned, env=env, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - started
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(pinned)} failed:\n{done.stdout}{done.stderr}")
    return seconds


def train_peertrain(job: Job, cores: list[int], shared_memory: bool = True) -> Result:
    """Trains with one worker for each core, on spaCy's tokenizer rules."""
    with tempfile.TemporaryDirectory() as scratch:
        command: list[str | Path] = [BIN / "peertrain-launch", "--workers", str(len(cores))]
        output = job.output or Path(scratch)
        command += [job.config, "--output", output, "--overwrite", *job.arguments(), *job.flags]
        env = {
            "PEERTRAIN_GPUS": "none",
            "PEERTRAIN_PYTHON": sys.executable,
            "PEERTRAIN_SHARED_MEMORY": str(int(shared_memory)),
        }
        seconds = run(command, cores, os.environ | env)
        summary = json.loads((output / "summary.json").read_text())
        metrics = [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]
    # Whatever the worker's own clock missed, the launcher's start included, counts against it.
    outside_worker = max(0.0, seconds - summary["seconds"])
    sent = sum(worker["payload_bytes_sent"] for worker in summary["workers"])
    return Result(
        words_per_second=summary["train_words_per_second"],
        words=summary["words"],
        evaluations=summary["evaluations"],
        best_score=summary["best_score"],
        seconds=seconds,
        first_batch_seconds=summary["first_batch_seconds"] + outside_worker,
        peak_rss_mb=max(worker["peak_rss_mb"] for worker in summary["workers"]),
        curve=[(line["seconds"] + outside_worker, line["score"]) for line in metrics],
        share_used=summary["grads_used"] / summary["batches"],
        payload_bytes_per_batch=sent / summary["batches"],
    )


def fill_config(config: Path, filled: Path, cores: list[int]) -> None:
    run([sys.executable, "-m", "spacy", "init", "fill-config", config, filled], cores)


def spacy_environment(setting: SpacySetting) -> dict[str, str]:
    # A forced core type keeps OpenBLAS from using this processor's best kernels.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    if env.get("PEERTRAIN_AVX512") == "0":
        env["OPENBLAS_CORETYPE"] = "Haswell"
    return env | {"OMP_NUM_THREADS": str(setting.threads)}


def train_spacy(job: Job, cores: list[int], setting: SpacySetting) -> Result:
    """The job's config must be filled."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "report.json"
        env = spacy_environment(setting) | {"METER_GEMM": setting.gemm, "METER_REPORT": str(report)}
        command: list[str | Path] = [sys.executable, "-m", "spacy", "train", job.config]
        command += ["--output", job.output or scratch, "--code", HERE / "spacy_meter.py"]
        command += job.arguments()
        started = time.time()
        seconds = run(command, cores, env)
        totals = json.loads(report.read_text())
    return Result(
        words_per_second=totals["timed_words"] / totals["timed_seconds"],
        words=totals["words"],
        evaluations=totals["evaluations"],
        best_score=totals["best_score"],
        seconds=seconds,
        first_batch_seconds=totals["first_batch_at"] - started,
        peak_rss_mb=totals["peak_rss_mb"],
        curve=[(at - started, score) for at, score in totals["curve"]],
    )


def fastest_spacy_setting(job: Job, cores: list[int]) -> SpacySetting:
    """Tries each briefly."""
    settings = [SpacySetting("blis", 1)]
    settings += [SpacySetting("openblas", threads + 1) for threads in range(len(cores))]
    trial = job.changed(SHORT_EVALUATION | {"training.max_steps": 40})
    speeds = {each: train_spacy(trial, cores, each).words_per_second for each in settings}
    note(f"spaCy on {len(cores)} core(s), words/s in trials: {speeds}")
    return max(speeds, key=lambda each: speeds[each])
