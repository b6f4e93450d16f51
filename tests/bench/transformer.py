"""Native transformers: speed beside PyTorch, memory beside the plan, scores beside spaCy."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from frameworks import TORCH_PYTHON, describe
from long_corpora import joined, read_litbank, write_docbin
from programs import Figures, figures_in
from tables import note, print_table
from trainers import BIN, HERE, Job, run

CONFIG = HERE / "transformer.cfg"
MINI = "sentence-transformers/all-MiniLM-L6-v2"
ROBERTA = "FacebookAI/roberta-base"
MODEL = "components.transformer.model"
# The documents of an epoch.
TIMED = {MINI: 16, ROBERTA: 8}
DOCUMENTS_PER_STEP = 4
# Or PyTorch would fault its activations' pages in again at every step.
KEEP_FREED = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}
MIB = 1 << 20


def train(job: Job, cores: list[int], workers: int) -> tuple[Any, list[Any]]:
    """Returns summary.json and the lines of metrics.jsonl."""
    # The models and their checkpoints are too large for a /tmp in memory.
    with tempfile.TemporaryDirectory(dir=BIN.parent) as scratch:
        command: list[str | Path] = [BIN / "peertrain", "train", job.config, "-o", scratch]
        command += ["--workers", str(workers), *job.arguments(), *job.flags]
        env = {"PEERTRAIN_GPUS": "none", "PEERTRAIN_PYTHON": str(TORCH_PYTHON)}
        run(command, cores, os.environ | env)
        lines = Path(scratch, "metrics.jsonl").read_text().splitlines()
        summary = json.loads(Path(scratch, "summary.json").read_text())
    return summary, [json.loads(line) for line in lines]


def time_torch(name: str, corpus: Path, cores: list[int], arithmetic: str) -> Figures:
    words = ["taskset", "-c", ",".join(map(str, cores)), TORCH_PYTHON]
    words += [HERE / "torch_transformer.py", name, corpus / "train.spacy"]
    words += [TIMED[name], DOCUMENTS_PER_STEP, arithmetic]
    done = subprocess.run(
        list(map(str, words)), env=os.environ | KEEP_FREED, capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(f"error: PyTorch failed:\n{done.stdout}{done.stderr}")
    return figures_in(done.stdout)[0]


def words_per_second(name: str, corpus: Path, cores: list[int], precision: str) -> float:
    """In the second epoch, with a worker on each core."""
    steps = TIMED[name] // DOCUMENTS_PER_STEP
    batcher = {"@batchers": "spacy.batch_by_sequence.v1", "size": DOCUMENTS_PER_STEP}
    settings: dict[str, int | str] = {
        f"{MODEL}.name": name,
        f"{MODEL}.transformer_config": json.dumps({"attention_probs_dropout_prob": 0.0}),
        "corpora.train.limit": TIMED[name],
        "corpora.dev.limit": 1,
        "training.batcher": json.dumps(batcher),
        "training.max_steps": 2 * steps,
        "training.eval_frequency": steps,
    }
    job = Job(CONFIG, corpus, settings, ("--precision", precision))
    return float(train(job, cores, len(cores))[1][-1]["words_per_second"])


def measure_speed_of(name: str, corpus: Path, cores: list[int], repeats: int) -> list[list[str]]:
    peers = {"fp32": ["mkl", "onednn"], "bf16": ["bf16"]}
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        note("transformer: bf16 is left out, since this processor has no instructions for it")
        del peers["bf16"]
    rows = []
    for precision, arithmetics in peers.items():
        note(f"transformer: {name} in {precision} on {len(cores)} of the cores")
        ours: list[float] = []
        theirs: dict[str, list[float]] = {arithmetic: [] for arithmetic in arithmetics}
        # In turns, so that a slow minute counts against all alike.
        for _ in range(repeats):
            for arithmetic, speeds in theirs.items():
                epoch = time_torch(name, corpus, cores, arithmetic)
                speeds.append(epoch["tokens"] / epoch["seconds"])
            tokens_per_word = epoch["tokens"] / epoch["words"]
            ours.append(tokens_per_word * words_per_second(name, corpus, cores, precision))
        ratio = statistics.median(ours) / max(map(statistics.median, theirs.values()))
        torch = [describe(speeds, 0) for speeds in theirs.values()]
        setting = [name.partition("/")[2], str(len(cores)), precision]
        rows.append([*setting, *[*torch, ""][:2], describe(ours, 0), f"{ratio:.2f}×"])
    return rows


def measure_transformer_speed(corpus: Path, cores: list[int], repeats: int) -> None:
    rows = measure_speed_of(MINI, corpus, cores[:1], repeats)
    rows += measure_speed_of(MINI, corpus, cores, repeats)
    rows += measure_speed_of(ROBERTA, corpus, cores[:1], repeats)
    sides = ["PyTorch", "with oneDNN's linear layers", "peertrain", "against the faster"]
    print_table(["tokens/s", "cores", "precision", *sides], rows)


def write_books(litbank: Path, folder: Path) -> None:
    """Each dev set is one document, of the training documents' length."""
    books = [joined(book) for book in read_litbank(litbank)]
    tens = [joined(books[first : first + 10]) for first in range(0, len(books), 10)]
    for name, texts in (("whole", books), ("tenfold", tens)):
        (folder / name).mkdir()
        write_docbin(texts[:-1], folder / name / "train.spacy")
        write_docbin(texts[-1:], folder / name / "dev.spacy")


def measure_transformer_memory(shared: Path, cores: list[int]) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        # A child's peak memory can include its parent's, so this process stays small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_books, shared / "data/litbank/tsv", Path(scratch)).result()
        for books, workers, budget in [
            ("whole", 1, "4G"),
            ("tenfold", 1, "4G"),
            ("whole", 2, "4G"),
            ("whole", 4, "4G"),
            ("whole", 1, "2400M"),
        ]:
            note(f"transformer memory: {books} documents on {workers} under {budget}")
            # The optimizer's buffers are all in use from the second update on.
            settings: dict[str, int | str] = {
                f"{MODEL}.name": ROBERTA,
                "training.batcher.size": 2000,
                "training.max_steps": 2 * workers,
            }
            job = Job(CONFIG, Path(scratch, books), settings, ("--max-memory", budget))
            summary = train(job, cores, workers)[0]
            plan = summary["memory_plan"]
            peak = max(worker["peak_rss_mb"] for worker in summary["workers"])
            # Adam keeps two floats for each value that a worker owns.
            state = 2 * max(worker["shard_bytes"] for worker in summary["workers"])
            figures = [plan["kept_layers"], state / MIB, plan["total"] / MIB, peak]
            off = f"{peak * MIB / plan['total'] - 1:+.1%}"
            rows.append([books, str(workers), budget, *(f"{n:,.0f}" for n in figures), off])
    figures_header = ["layers kept", "Adam's state, MiB", "plan, MiB", "peak RSS, MiB", "off by"]
    print_table(["documents", "workers", "--max-memory", *figures_header], rows)


def measure_transformer_quality(corpus: Path, cores: list[int]) -> None:
    job = Job(CONFIG, corpus)
    rows = []
    for precision in ("fp32", "bf16"):
        note(f"transformer quality: peertrain in {precision}")
        summary = train(replace(job, flags=("--precision", precision)), cores, len(cores))[0]
        rows.append([f"peertrain, {precision}", summary["best_score"], summary["seconds"]])
    note("transformer quality: spacy-transformers")
    with tempfile.TemporaryDirectory() as scratch:
        spacy: list[str | Path] = [TORCH_PYTHON, "-m", "spacy"]
        filled = Path(scratch, "filled.cfg")
        run([*spacy, "init", "fill-config", CONFIG, filled], cores)
        seconds = run([*spacy, "train", filled, "-o", scratch, *job.arguments()], cores)
        meta = json.loads(Path(scratch, "model-best/meta.json").read_text())
    rows.append(["spacy-transformers", meta["performance"]["ents_f"], seconds])
    print_table(
        ["", "best dev F", "seconds"],
        [[title, f"{100 * score:.1f}", f"{seconds:,.0f}"] for title, score, seconds in rows],
    )
