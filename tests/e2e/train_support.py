"""Runs the `peertrain` program on the synthetic sample."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TIMEOUT = 120


@dataclass
class Peertrain:
    bin_dir: Path
    sample: Path
    output: Path

    def run(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        return run([self.bin_dir / "peertrain", *arguments])

    def train_arguments(self, *more: object, config: Path | None = None) -> list[str]:
        """Later arguments win over earlier ones."""
        arguments = ["train", config or self.sample / "config.cfg"]
        arguments += ["--paths.train", self.sample / "train.spacy"]
        arguments += ["--paths.dev", self.sample / "dev.spacy"]
        arguments += ["--training.max_steps", 24, "--training.eval_frequency", 10]
        if "--output" not in more:
            arguments += ["--output", self.output]
        if "--threads" not in more:
            arguments += ["--threads", 1]
        return [str(argument) for argument in [*arguments, *more]]

    def try_train(
        self, *more: object, config: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Replaces an earlier run, unless it is to be resumed."""
        start = [] if {"--resume", "--overwrite"} & set(more) else ["--overwrite"]
        return self.run(*self.train_arguments(*more, *start, config=config))

    def train(self, *more: object, config: Path | None = None) -> dict[str, Any]:
        """Returns summary.json."""
        succeeded(self.try_train(*more, config=config))
        return self.summary()

    def summary(self) -> dict[str, Any]:
        return json.loads((self.output / "summary.json").read_text())

    def metrics(self) -> list[dict[str, Any]]:
        lines = (self.output / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


def environment() -> dict[str, str]:
    """The tests run inside this Python, so its spaCy gives the tokenizer rules."""
    return {"PEERTRAIN_PYTHON": sys.executable, **os.environ}


def run(command: list[Any]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        env=environment(),
    )


def succeeded(result: subprocess.CompletedProcess[str]) -> subprocess.CompletedProcess[str]:
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def assert_refused(result: subprocess.CompletedProcess[str], *texts: object) -> None:
    """Exit 2 before training, with one message that holds all the texts."""
    assert result.returncode == 2, result.stdout + result.stderr
    assert result.stdout == ""
    assert result.stderr.count("error: ") == 1, result.stderr
    for text in texts:
        assert str(text) in result.stderr
