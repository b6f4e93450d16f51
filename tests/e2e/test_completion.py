"""`peertrain completion`, typed into the real shells."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from train_support import TIMEOUT, assert_refused, run, succeeded

# How each starts, loads the script, and gets a `peertrain` that only notes its arguments.
NOTE = 'peertrain() { echo "$*" >>typed; }'
SHELLS = {
    "bash": (["--norc"], f"source ./script; {NOTE}"),
    "zsh": (["-f"], f"autoload compinit; compinit -uD; source ./script; {NOTE}"),
    "fish": (["-N"], "source ./script; function peertrain; echo $argv >>typed; end"),
}
TYPED = {
    "tra\t": "train",
    "train --batches-p\t": "train --batches-per-update",
    "train --mode st\t": "train --mode stale",
    "train --wire=b\t": "train --wire=bf16",
    "train my\t": "train my config.cfg",
    "train x --paths.tr\tmy\t": "train x --paths.train my config.cfg",
    "train --threads my\t": "train --threads my",
    "train x --output ou\tx": "train x --output out/x",
    "pretrain x --paths.r\tmy\t": "pretrain x --paths.raw_text my config.cfg",
    "parse --outp\t": "parse --output",
    "evaluate train --stale\t": "evaluate train --stale",
    "init -p morph\t": "init -p morphologizer",
    "completion z\t": "completion zsh",
}


def type_into(command, lines, folder):
    terminal, its_end = pty.openpty()
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "dumb"}
    streams = {"stdin": its_end, "stdout": its_end, "stderr": its_end}
    shell = subprocess.Popen(["setsid", "-wc", *command], cwd=folder, env=variables, **streams)
    os.close(its_end)
    try:
        os.write(terminal, "".join(f"{line}\n" for line in [*lines, "exit"]).encode())
        while select.select([terminal], [], [], TIMEOUT)[0] and os.read(terminal, 4096):
            pass
    except OSError:
        pass  # The shell has closed its end.
    finally:
        os.close(terminal)
        shell.wait(TIMEOUT)


@pytest.mark.parametrize("shell", [*SHELLS, "zsh from fpath"])
def test_tab_completes(bin_dir, tmp_path, shell):
    name = shell.split()[0]
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    flags, setup = SHELLS[name]
    script = succeeded(run([bin_dir / "peertrain", "completion", name])).stdout
    for file in ("script", "_peertrain"):
        (tmp_path / file).write_text(script)
    if shell != name:
        setup = f"fpath+=$PWD; autoload compinit; compinit -uD; {NOTE}"
    for file in ("my config.cfg", "output.txt"):
        (tmp_path / file).touch()
    (tmp_path / "out").mkdir()
    type_into([name, *flags, "-i"], [setup, *(f"peertrain {keys}" for keys in TYPED)], tmp_path)
    assert (tmp_path / "typed").read_text().splitlines() == list(TYPED.values())


def test_the_manual_lists_every_command(bin_dir, sample):
    usage = succeeded(run([bin_dir / "peertrain", "--help"])).stdout
    commands = re.findall(r"^  (\w+)", usage.split("Subcommands:")[1], re.MULTILINE)
    manual = (sample.parents[1] / "docs/commands.md").read_text()
    assert set(commands) == set(re.findall(r"^\| `peertrain (\w+)", manual, re.MULTILINE))


def test_an_unknown_shell_is_refused(bin_dir):
    assert_refused(run([bin_dir / "peertrain", "completion", "csh"]), "use bash, zsh or fish")
