"""The Python package beside DDP, and beside `spacy train`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from programs import TIMEOUT, Figures, environment, figures_in
from tables import note, print_table
from trainers import (
    BIN,
    HERE,
    LARGE_BATCHES,
    SHORT_EVALUATION,
    Job,
    SpacySetting,
    fill_config,
    run,
    train_spacy,
)

SITE = {"PYTHONPATH": str(BIN.parent / "site")}
TORCH_PYTHON = HERE.parents[1] / ".tools/frameworks/bin/python"
# The width and the number of square layers.
MODELS = [(500, 4), (1250, 16)]
# The side, and whether it may use shared memory.
SIDES = {
    "DDP on Gloo, AdamW": ("ddp", True),
    "the same, fused, with gradients as bucket views": ("ddp-fused", True),
    "peertrain": ("peertrain", True),
    "peertrain, `PEERTRAIN_SHARED_MEMORY=0`": ("peertrain", False),
}
KEEP_BLIS = "import thinc.api as thinc\nthinc.set_current_ops(thinc.NumpyOps(use_blis=True))\n"


def describe(speeds: list[float], digits: int) -> str:
    low, middle, high = (
        f"{speed:,.{digits}f}" for speed in (min(speeds), statistics.median(speeds), max(speeds))
    )
    return f"{middle} ({low} to {high})"


def time_torch(side: str, shared_memory: bool, model: tuple[int, int]) -> Figures:
    """The launcher starts both sides, and binds each process to a core."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [BIN / "peertrain-launch", "--workers=2", "--", TORCH_PYTHON]
        words = [*command, HERE / "torch_steps.py", side, *model, Path(scratch, "store")]
        env = environment(shared_memory) | SITE | {"GLOO_SOCKET_IFNAME": "lo"}
        done = subprocess.run(
            list(map(str, words)), env=env, capture_output=True, text=True, timeout=TIMEOUT
        )
    if done.returncode != 0:
        sys.exit(f"error: {side} failed:\n{done.stdout}{done.stderr}")
    return min(figures_in(done.stdout), key=lambda figures: figures["steps_per_second"])


def measure_torch(repeats: int) -> None:
    for model in MODELS:
        note(f"torch: {model[1]} layers of width {model[0]}")
        # In turns, so that a slow minute counts against all alike.
        rounds = [
            {name: time_torch(*side, model) for name, side in SIDES.items()} for _ in range(repeats)
        ]
        speeds = {name: [each[name]["steps_per_second"] for each in rounds] for name in SIDES}
        medians = {name: statistics.median(each) for name, each in speeds.items()}
        best_ddp = max(medians[name] for name, (side, _) in SIDES.items() if side != "peertrain")
        size = rounds[0]["peertrain"]["parameters"] / 1e6
        print_table(
            [f"{size:.1f} million parameters", "steps/s", "against the faster DDP", "peak MB"],
            [
                [
                    name,
                    describe(speeds[name], 1),
                    f"{medians[name] / best_ddp:.2f}×",
                    f"{rounds[0][name]['peak_mb']:,.0f}",
                ]
                for name in SIDES
            ],
        )


def train_on_proxy(job: Job, cores: list[int], keep_blis: bool) -> float:
    """Returns the words/s of one worker on each core."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    with tempfile.TemporaryDirectory() as scratch:
        code, output = Path(scratch, "gemm.py"), Path(scratch, "out")
        code.write_text(KEEP_BLIS if keep_blis else "")
        command: list[str | Path] = [sys.executable, "-m", "spacy", "peertrain", "train"]
        command += [job.config, "-w", str(len(cores)), "-o", output, "-c", code, *job.arguments()]
        run(command, cores, env | SITE)
        return float(json.loads((output / "summary.json").read_text())["train_words_per_second"])


def measure_proxy(reference: Job, cores: list[int], repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        filled = Path(scratch, "filled.cfg")
        fill_config(reference.config, filled, cores)
        job = replace(reference, config=filled).changed(LARGE_BATCHES | SHORT_EVALUATION)
        job = job.changed({"training.max_steps": 200})
        sides = {
            "spaCy as installed, with BLIS": lambda: spacy_speed(job, cores, "blis", 1),
            "spaCy with OpenBLAS": lambda: spacy_speed(job, cores, "openblas", 1),
            "spaCy with OpenBLAS on 2 threads": lambda: spacy_speed(job, cores, "openblas", 2),
            "2 workers as installed": lambda: train_on_proxy(job, cores, keep_blis=False),
            "2 workers kept to BLIS": lambda: train_on_proxy(job, cores, keep_blis=True),
        }
        note("proxy: 1000-word batches")
        rounds = [{name: measure() for name, measure in sides.items()} for _ in range(repeats)]
    speeds = {name: [each[name] for each in rounds] for name in sides}
    medians = {name: statistics.median(each) for name, each in speeds.items()}
    installed, *tuned = (speed for name, speed in medians.items() if name.startswith("spaCy"))
    peers = installed, max(installed, *tuned)
    print_table(
        ["1000-word batches", "words/s", "against spaCy as installed", "against its fastest"],
        [
            [name, describe(speeds[name], 0), *(f"{medians[name] / peer:.2f}×" for peer in peers)]
            for name in sides
        ],
    )


def spacy_speed(job: Job, cores: list[int], gemm: str, threads: int) -> float:
    return train_spacy(job, cores, SpacySetting(gemm, threads)).words_per_second
