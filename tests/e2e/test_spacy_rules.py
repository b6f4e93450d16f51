"""Where the tokenizer's rules come from, and the cache of Python's answer."""

import subprocess
import sys

import pytest
import spacy

# Stands in for spaCy, starts fast, and counts its imports.
FAKE_SPACY = """
import os, time, types
from . import about
with open(os.environ["IMPORT_LOG"], "a") as log:
    log.write("x")
print("chatter")
time.sleep(0.1)
__version__ = about.version
def get_lang_class(lang):
    if lang == "qq":
        raise ImportError
    tokenizer = types.SimpleNamespace(to_bytes=lambda exclude: f"{lang}\\0{__version__}".encode())
    return lambda: types.SimpleNamespace(tokenizer=tokenizer)
util = types.SimpleNamespace(get_lang_class=get_lang_class)
"""


class Machine:
    """A home folder, and a python3 without packages."""

    def __init__(self, root, probe):
        self.root = root
        self.probe = probe
        self.env = {"HOME": str(root), "IMPORT_LOG": str(root / "imports")}
        self.use_python("my env")

    def use_python(self, name):
        venv = self.root / name
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        self.env["PATH"] = str(venv / "bin")
        self.packages = next(venv.glob("lib/*/site-packages"))

    def install(self, version, source=FAKE_SPACY):
        (self.packages / "spacy").mkdir(exist_ok=True)
        (self.packages / "spacy/__init__.py").write_text(source)
        (self.packages / "spacy/about.py").write_text(f"version = {version!r}")

    def start(self, lang="en", **env):
        return subprocess.Popen(
            [self.probe, "rules", lang],
            env=self.env | env,
            cwd=self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def ask(self, lang="en", status=0, **env):
        process = self.start(lang, **env)
        rules, said = process.communicate(timeout=120)
        assert process.returncode == status, said
        return rules, said.decode()

    def imports(self):
        return len((self.root / "imports").read_text())


@pytest.fixture
def machine(build_dir, tmp_path):
    return Machine(tmp_path, build_dir / "tests/bin/text_probe")


def test_rules_are_those_of_the_real_spacy(machine):
    rules, said = machine.ask(PEERTRAIN_PYTHON=sys.executable)
    assert rules == spacy.blank("en").tokenizer.to_bytes(exclude=["vocab"])
    assert f"spaCy {spacy.__version__}'s rules for en, from {sys.executable}" in said


def test_workers_that_start_together_run_python_once(machine):
    machine.install("1")
    workers = [machine.start() for _ in range(6)]
    assert {worker.communicate(timeout=120)[0] for worker in workers} == {b"en\x001"}
    assert machine.ask()[0] == b"en\x001"
    assert machine.imports() == 1


def test_the_cache_notices_what_changes_the_rules(machine):
    assert "has no spaCy" in machine.ask()[1]
    machine.install("1")
    assert machine.ask()[0] == b"en\x001"
    assert machine.ask("de")[0] == b"de\x001"
    machine.install("2.0")
    assert machine.ask()[0] == b"en\x002.0"
    machine.use_python("other")
    machine.install("3")
    assert machine.ask()[0] == b"en\x003"


def test_a_damaged_or_unwritable_cache_is_no_obstacle(machine):
    machine.install("1")
    machine.ask()
    for path in (machine.root / ".cache/peertrain").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert machine.ask()[0] == b"en\x001"
    assert machine.ask(XDG_CACHE_HOME=str(machine.root / "imports"))[0] == b"en\x001"
    assert machine.imports() == 3


def test_only_the_default_python_may_fail(machine):
    (machine.root / "spacy.py").write_text("raise SystemExit('from the working directory')")
    assert "has no spaCy" in machine.ask(status=2, PEERTRAIN_PYTHON="python3")[1]
    assert "no program nowhere" in machine.ask(status=2, PEERTRAIN_PYTHON="nowhere")[1]
    machine.install("1", source="raise ValueError('broken install')")
    assert "broken install" in machine.ask(status=2, PEERTRAIN_PYTHON="python3")[1]
    said = machine.ask()[1]
    assert "built-in" in said
    assert "broken install" in said


def test_an_unknown_language_is_refused(machine):
    machine.install("1")
    assert 'has no language "qq"' in machine.ask("qq", status=2)[1]
