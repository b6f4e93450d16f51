import enum
import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from peertrain import _programs

# With one hash seed, all workers go through a set of labels in the same order.
WORKER_DEFAULTS = {"PYTHONUNBUFFERED": "1", "PYTHONHASHSEED": "0", "GRPC_VERBOSITY": "ERROR"}


def shared_variables() -> dict[str, str]:
    names = "PEERTRAIN_AVX512", "PEERTRAIN_SHARED_MEMORY"
    return {name: os.environ[name] for name in names if name in os.environ}


class Place(enum.Enum):
    """A word of a command that only the worker's host knows."""

    PYTHON = enum.auto()
    TRAINER = enum.auto()
    # Of the shipped files and the results.
    FOLDER = enum.auto()
    OUTPUT = enum.auto()


@dataclass(frozen=True)
class Shipped:
    """The path of one of Plan.files."""

    name: str


@dataclass(frozen=True)
class Plan:
    workers: int
    # LaunchOptions
    options: Mapping[str, Any]
    command: Sequence[str | Place | Shipped] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    # A folder or a URL, and what to do about a run that it holds: as JobOptions has it.
    output: str | None = None
    start: str = "fresh"
    # The driver's settings that must hold on other hosts too.
    variables: Mapping[str, str] = field(default_factory=shared_variables)

    def unpack(self, folder: Path, output: str | None) -> list[str]:
        """Writes the files, and returns the command for this host."""
        places: dict[object, str] = {
            Place.PYTHON: sys.executable,
            Place.TRAINER: _programs.path_of("peertrain"),
            Place.FOLDER: str(folder),
            Place.OUTPUT: output or "",
        }
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
            places[Shipped(name)] = str(folder / name)
        return [word if isinstance(word, str) else places[word] for word in self.command]


@dataclass(frozen=True)
class Outcome:
    # What each rank has left in its result_file.
    results: list[bytes | None]
    # The output's summary.json, if there is one.
    summary: dict[str, Any]


def result_file(folder: Path, rank: int) -> Path:
    return folder / f"result-{rank}"


def read_result(folder: Path, rank: int) -> bytes | None:
    file = result_file(folder, rank)
    return file.read_bytes() if file.exists() else None


def read_summary(output: str | None) -> dict[str, Any]:
    if output is None or not (file := Path(output, "summary.json")).exists():
        return {}
    return dict(json.loads(file.read_text()))


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(settings: Mapping[str, object]) -> list[str]:
    """None and False give no flag."""
    flags = []
    for name, value in settings.items():
        flag = flag_of(name)
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            flags += [flag, str(value)]
    return flags
