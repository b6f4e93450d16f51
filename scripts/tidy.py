"""Runs clang-tidy on one file at a time, without spending its time on system headers.

tidy_plugin.cc keeps the checks out of them, a precompiled header spares parsing them, and a file is
skipped altogether when all that it would read has passed before.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PLUGIN_SOURCE = ROOT / "scripts" / "tidy_plugin.cc"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "peertrain" / "lint"
# Holds an empty file for each set of inputs that has passed.
PASSED = CACHE / "passed"

# The build's warnings are GCC's business. The other flags bear only on the code that it generates,
# and without them most files can share a precompiled header.
DROPPED_FLAGS = re.compile(
    r"-Werror|-Wno-subobject-linkage|-O.|-fPI[CE]|-fvisibility.*|-pthread"
    r"|-fno-(plt|sanitize=all|semantic-interposition)"
)
PRECOMPILED = """
    algorithm array atomic bit chrono cmath condition_variable cstring deque filesystem fstream
    functional future iostream map memory mutex numeric optional random set span sstream string
    thread unordered_map variant vector absl/status/statusor.h absl/strings/str_cat.h
    absl/strings/str_format.h absl/strings/str_join.h absl/strings/str_split.h
""".split()  # noqa: SIM905
# Precompiled only for the files that include them.
PRECOMPILED_IF_USED = ["Eigen/Core", "catch2/catch.hpp", "nlohmann/json.hpp"]


def digest(*parts: str | Path) -> str:
    """Of words, and of files' contents."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.read_bytes() if isinstance(part, Path) else part.encode())
        hashed.update(b"\0")
    return hashed.hexdigest()


@dataclass
class Command:
    """How the build compiles a source."""

    compiler: str
    flags: list[str]
    source: Path
    folder: Path

    @staticmethod
    def parse(entry: dict[str, str]) -> "Command":
        compiler, *words = shlex.split(entry["command"])
        flags = [word for word in words[: words.index("-o")] if not DROPPED_FLAGS.fullmatch(word)]
        return Command(compiler, flags, Path(entry["file"]), Path(entry["directory"]))

    def split(self) -> list["Command"]:
        """One for each source of a unit that CMake has made of several."""
        if self.source.parent.name != "Unity":
            return [self]
        names = re.findall(r'^#include "(.+)"$', self.source.read_text(), re.M)
        return [replace(self, source=Path(name).resolve()) for name in names]

    def inputs(self) -> list[Path]:
        """The source and all that it includes. Empty when they cannot be listed."""
        command: list[str | Path] = [self.compiler, *self.flags, self.source, "-M"]
        rule = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        names = shlex.split(rule.stdout.replace("\\\n", " "))[1:]
        return [self.folder / name for name in names] if rule.returncode == 0 else []


class Tidy:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.program = Path(shutil.which("clang-tidy") or "clang-tidy").resolve()
        self.llvm = self.program.parents[1]
        version = subprocess.check_output([self.program, "--version"], text=True)
        self.tool = digest(*re.findall(r"version \S+", version), PLUGIN_SOURCE)
        self.scripts = digest(Path(__file__))

        entries = json.loads((build / "compile_commands.json").read_text())
        # clang-tidy cannot read nvcc's commands, but g++ compiles the same files for the emulator.
        readable = [entry for entry in entries if " -x cu " not in entry["command"]]
        self.has_cuda = len(readable) < len(entries)
        commands = (each for entry in readable for each in Command.parse(entry).split())
        self.commands = {command.source: command for command in commands}
        flags = ["-std=c++17", "-isystem", str(self.llvm / "include")]
        self.commands[PLUGIN_SOURCE] = Command("g++", flags, PLUGIN_SOURCE, build)

        # Precompiled headers last for one run, since a system header may change before the next.
        self.scratch = build / "lint"
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        CACHE.mkdir(parents=True, exist_ok=True)
        PASSED.mkdir(exist_ok=True)
        self.locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)

    def make_once(self, output: Path, *command: str | Path) -> Path:
        with self.locks[output]:
            if not output.exists():
                partial = output.with_suffix(f".{os.getpid()}")
                subprocess.run([*command, "-o", partial], check=True)
                partial.rename(output)
        return output

    def plugin(self) -> Path:
        own = self.commands[PLUGIN_SOURCE]
        command: list[str | Path] = [own.compiler, *own.flags, "-shared", "-fPIC", PLUGIN_SOURCE]
        return self.make_once(CACHE / f"{self.tool}.so", *command)

    def precompiled(self, command: Command, inputs: list[Path]) -> list[str | Path]:
        """The flags that give `command` a precompiled header."""
        # What -include names must come before all else.
        if "-include" in command.flags:
            return []
        flags = [flag for flag in command.flags if flag.startswith(("-std=", "-f", "-DNDEBUG"))]
        used = [path for path in inputs if any(map(path.match, PRECOMPILED_IF_USED))]
        text = "".join(f"#include <{header}>\n" for header in [*PRECOMPILED, *sorted(used)])
        header = self.scratch / f"{digest(text, *flags)}.h"
        with self.locks[header]:
            if not header.exists():
                header.write_text(f"#pragma clang system_header\n{text}")
        clang = self.llvm / "bin" / "clang++"
        options = ["-w", "-fpch-instantiate-templates", "-x", "c++-header"]
        output = self.make_once(header.with_suffix(".pch"), clang, *flags, *options, header)
        return ["-include-pch", output]

    def record(self, command: Command, inputs: list[Path]) -> Path:
        """Exists if these have passed together: the tool, its settings, the flags and every
        included file. The place of the checkout does not count."""
        settings = [folder / ".clang-tidy" for folder in command.source.parents]
        files = inputs + [path for path in settings if path.is_relative_to(ROOT) and path.exists()]
        names = "\n".join([*command.flags, *map(str, files)])
        names = names.replace(str(self.build), "<build>").replace(str(ROOT), "<root>")
        return PASSED / digest(self.tool, self.scripts, names, *files)

    def passes(self, source: Path) -> bool:
        command = self.commands[source]
        inputs = command.inputs()
        record = self.record(command, inputs)
        if inputs and record.exists():
            return True
        plugin = [f"--load={self.plugin()}", "--checks=peertrain-skip-system-headers"]
        flags = [*command.flags, *self.precompiled(command, inputs)]
        words: list[str | Path] = [self.program, "--quiet", *plugin, source, "--", *flags]
        result = subprocess.run(words, cwd=command.folder, capture_output=True, text=True)
        name = os.path.relpath(source, ROOT)
        if result.returncode != 0:
            print(f"{name} FAILED\n{result.stdout}{result.stderr}", flush=True)
            return False
        print(f"{name} passed", flush=True)
        # A file that was edited meanwhile has not been checked as it is now.
        if inputs and record == self.record(command, inputs):
            record.touch()
        return True
