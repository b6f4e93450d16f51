"""Runs the library's benchmark programs."""

import json
import os
import subprocess
import sys
from pathlib import Path

from trainers import BIN

PROGRAMS = BIN.parent / "tests" / "bin"
TIMEOUT = 600
# In the order of peertrain::Mode.
MODES = ["sync", "stale", "async", "local"]

# What one worker printed.
Figures = dict[str, float]


def command_of(program: str, settings: dict[str, float]) -> list[str | Path]:
    return [PROGRAMS / program, *(f"{name}={value}" for name, value in settings.items())]


def environment(shared_memory: bool) -> dict[str, str]:
    return os.environ | {"PEERTRAIN_GPUS": "none", "PEERTRAIN_SHARED_MEMORY": f"{shared_memory:d}"}


def figures_in(stdout: str) -> list[Figures]:
    """The launcher puts a rank before each line."""
    return [json.loads(line[line.index("{") :]) for line in stdout.splitlines() if "{" in line]


def launch(
    program: str, workers: int, settings: dict[str, float], shared_memory: bool = True
) -> list[Figures]:
    command = [BIN / "peertrain-launch", f"--workers={workers}", "--"]
    words = [str(word) for word in [*command, *command_of(program, settings)]]
    done = subprocess.run(
        words, env=environment(shared_memory), capture_output=True, text=True, timeout=TIMEOUT
    )
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return figures_in(done.stdout)
