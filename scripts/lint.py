"""Runs clang-format, ruff, mypy and clang-tidy over the project. `./dev lint` calls it.

Usage: python lint.py BUILD_FOLDER
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE_FOLDERS = ["base", "examples", "lib", "scripts", "server", "tests", "workers"]
# Holds an empty file for each set of inputs that clang-tidy has passed.
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "peertrain" / "lint"
# The compile commands are GCC's, and its warnings are the build's business.
TIDY = ["clang-tidy", "--quiet", "--extra-arg=-Wno-error"]


def sources(*suffixes: str) -> list[Path]:
    files = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
    return sorted(path for path in files if path.suffix in suffixes)


def passes(name: str, *command: str | Path) -> bool:
    print(f"== {name}", flush=True)
    return subprocess.run(command, cwd=ROOT).returncode == 0


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Tidy:
    """clang-tidy, which skips a file when all that it would read has passed before."""

    def __init__(self, build: Path) -> None:
        self.build = build
        entries = json.loads((build / "compile_commands.json").read_text())
        # clang-tidy cannot read nvcc's commands, but g++ compiles the same files for the emulator.
        readable = [entry for entry in entries if " -x cu " not in entry["command"]]
        self.has_cuda = len(readable) < len(entries)
        self.entries = {Path(entry["file"]): entry for entry in readable}
        # With one command for each file, or clang-tidy would run them all.
        self.database = build / "lint"
        self.database.mkdir(exist_ok=True)
        (self.database / "compile_commands.json").write_text(json.dumps([*self.entries.values()]))
        version = subprocess.check_output(["clang-tidy", "--version"], text=True)
        self.version = re.findall(r"version \S+", version)

    def key(self, source: Path) -> str | None:
        """Covers the tool, its settings, the flags and every included file, but not the place of
        the checkout. None when they cannot be listed."""
        entry = self.entries[source]
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        command = [word for word in command if word != "-Werror"]
        rule = subprocess.run(
            [*command, "-M"], cwd=entry["directory"], capture_output=True, text=True
        )
        if rule.returncode != 0:
            return None
        _, *included = shlex.split(rule.stdout.replace("\\\n", " "))
        settings = [folder / ".clang-tidy" for folder in source.parents]
        inputs = [Path(entry["directory"], name) for name in included]
        inputs += [path for path in settings if path.is_relative_to(ROOT) and path.exists()]
        parts = [*self.version, *TIDY, *command, *(f"{path} {digest(path)}" for path in inputs)]
        text = "\n".join(parts).replace(str(self.build), "<build>").replace(str(ROOT), "<root>")
        return hashlib.sha256(text.encode()).hexdigest()

    def passes(self, source: Path) -> bool:
        key = self.key(source)
        if key and (PASSED / key).exists():
            return True
        command: list[str | Path] = [*TIDY, "-p", self.database, source]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(f"{source.relative_to(ROOT)} FAILED\n{result.stdout}{result.stderr}", flush=True)
            return False
        print(f"{source.relative_to(ROOT)} passed", flush=True)
        # A file that was edited meanwhile has not been checked as it is now.
        digest.cache_clear()
        if key and key == self.key(source):
            (PASSED / key).touch()
        return True


def tidy_passes(build: Path) -> bool:
    print("== clang-tidy, on what has changed since it last passed", flush=True)
    PASSED.mkdir(parents=True, exist_ok=True)
    # Catch2's own main function is all that this file holds.
    files = [path for path in sources(".cc", ".cu") if path.name != "catch2_main.cc"]
    tidy = Tidy(build)
    unbuilt = [path for path in files if path not in tidy.entries]
    verdict = (
        "FAILED: no target compiles it" if tidy.has_cuda else "SKIPPED: needs the CUDA toolkit"
    )
    for path in unbuilt:
        print(path.relative_to(ROOT), verdict, flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(tidy.passes, [path for path in files if path in tidy.entries]))
    return all(results) and not (unbuilt and tidy.has_cuda)


def main() -> int:
    python = sources(".py")
    typed = [path for path in python if not path.is_relative_to(ROOT / "tests" / "e2e")]
    cpp = sources(".h", ".cc", ".cuh", ".cu")
    module = [sys.executable, "-m"]
    results = [
        passes("clang-format", "clang-format", "--dry-run", "--Werror", *cpp),
        passes("ruff check", *module, "ruff", "check", *python),
        passes("ruff format", *module, "ruff", "format", "--diff", *python),
        passes("mypy", *module, "mypy", *typed),
        tidy_passes(Path(sys.argv[1]).resolve()),
    ]
    print("lint passed" if all(results) else "lint FAILED")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
