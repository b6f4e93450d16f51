"""Hosts that know each other by name and share a home, for real schedulers to run on."""

import contextlib
import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from fault_support import Run
from launch_support import Launcher
from network_support import Network, ip

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "examples" / "sample"
# Where ./dev test --full installs the engines.
ENGINES_PATH = f"{ROOT}/.tools/engines/bin:/usr/sbin:/usr/bin:/sbin:/bin"
WATCH = r"peertrain-launch --status (\S+) --credentials (\S+)"


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name, path=ENGINES_PATH)]:
        pytest.skip(f"needs {', '.join(missing)}, which ./dev test --full installs")


def ner_arguments(output):
    """For `peertrain train`, with all that the result depends on."""
    return [
        *(SAMPLE / "config.cfg", "--output", output, "--batches-per-update", 4, "--threads", 1),
        *("--paths.train", SAMPLE / "train.spacy", "--paths.dev", SAMPLE / "dev.spacy"),
        *("--tokenizer", ROOT / "tests" / "data" / "pipeline-format-1"),
    ]


def hash_in(output):
    return json.loads((output / "summary.json").read_text())["params_sha256"]


def on_one_host(bin_dir, *command):
    """Runs it under the launcher. Like an image, it finds no Python to ask for tokenizer rules."""
    with Launcher(bin_dir / "peertrain-launch") as launcher:
        run = Run(launcher, "--workers", 2, "--threads", 1, "--", *command, env={"PATH": bin_dir})
        run.finish()
    return run


def printed_hash(run):
    """That of examples/softmax_regression.cc."""
    [match] = run.find(r"sha256 ([0-9a-f]{64})$")
    return match[1]


def workers_in(run):
    """Each rank's device and host, as the trainer says."""
    return [match.groups() for match in run.find(r"Worker \d+ +(cpu|gpu \d+).* on ([\w-]+), ")]


class Cluster:
    """host1, host2 and so on, which reach nothing but each other. As on Debian, a host's own name
    leads to loopback; and the first address of each is a decoy that all of them have."""

    def __init__(self, hosts, bin_dir):
        self.network = Network(hosts)
        self.bin_dir = bin_dir

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(self.network)
            # Its path is short enough for sockets.
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            self.home = self.folder / "home"
            self.home.mkdir()
            self.launcher = cleanup.enter_context(Launcher(None))
            self.launcher.env = {
                "LAUNCH_TEST_MARK": self.launcher.mark,
                "PATH": f"{self.bin_dir}:{ENGINES_PATH}",
                "HOME": str(self.home),
                "CUDA_VISIBLE_DEVICES": "",
                "PEERTRAIN_SHARED_MEMORY": "0",
            }
            for host in self.network.hosts:
                self._furnish(host)
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self.cleanup.close()

    def _furnish(self, host):
        ip("-n", self.network.name(host), "address", "add", "198.51.100.1/32", "dev", "lo")
        own = self.folder / f"host{host}"
        (own / "tmp").mkdir(parents=True)
        (own / "hosts").write_text(
            "127.0.0.1 localhost\n"
            + "".join(
                f"{'127.0.1.1' if other == host else self.network.address(other)} host{other}\n"
                for other in self.network.hosts
            )
        )
        self.entrance(host).write_text(
            f"#!/bin/sh\nexec ip netns exec {self.network.name(host)} unshare --uts sh -ec '\n"
            f"hostname host{host}\n"
            f"mount --bind {own}/hosts /etc/hosts\n"
            "mount --bind /dev/null /etc/resolv.conf\n"
            f'TMPDIR={own}/tmp exec "$@"\' sh "$@"\n'
        )
        self.entrance(host).chmod(0o755)

    def entrance(self, host):
        """A program that runs its arguments on that host."""
        return self.folder / f"host{host}" / "enter"

    def start(self, host, *command, **options):
        options.setdefault("cwd", self.home)
        return Run(self.launcher.like(self.entrance(host)), *command, **options)

    def run(self, host, *command, status=0, **options):
        run = self.start(host, *command, **options)
        run.finish(status)
        return run

    def workers(self, rank_variable):
        """The process ids of the workers that run on any host, by rank."""
        found = {}
        for pid in self.launcher.processes():
            with contextlib.suppress(OSError):
                name = Path(f"/proc/{pid}/comm").read_text().strip()
                variables = Path(f"/proc/{pid}/environ").read_text(errors="replace")
                rank = re.search(rf"(?:^|\0){rank_variable}=(\d+)", variables)
                if rank and name in ("peertrain", "steady_worker"):
                    found[int(rank[1])] = pid
        return found
