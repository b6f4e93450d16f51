"""What runs on a Ray cluster's nodes. Ray carries commands, logs and files, and no tensor."""

import os
import shutil
import signal
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import ray

from peertrain import _programs
from peertrain._launch.child import Child, Line
from peertrain._launch.plan import WORKER_DEFAULTS, Plan, as_flags, read_result, read_summary
from peertrain._launch.relay import Relay, failure
from peertrain._launch.storage import is_url, list_files, local_folder

POLL_SECONDS = 0.25
BLOCK_BYTES = 16 << 20
SERVER_OPTIONS = ["min_workers", "heartbeat", "join_timeout", "stall_warning", "trace", "metrics"]


@dataclass(frozen=True)
class Meeting:
    """What the workers need of their home."""

    address: str
    credentials: bytes
    output: str | None
    # Whether that folder stands in for one of the driver's, which this node does not see.
    stands_in: bool


class News(NamedTuple):
    lines: list[Line]
    status: int | None
    result: bytes | None = None
    is_replacement: bool = False


def existing(folder: str) -> str | None:
    return folder if os.path.isdir(folder) else None


class Home:
    """Runs the coordinator on rank 0's node, and holds the output there."""

    def __init__(self) -> None:
        self._held = ExitStack()

    def open(self, plan: Plan, cwd: str, probe: str | None) -> Meeting:
        """`probe` is a file that the driver has put in the output's folder."""
        scratch = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="peertrain-")))
        stands_in = probe is not None and not os.path.exists(probe)
        if stands_in:
            self._output: str | None = tempfile.mkdtemp(prefix="peertrain-output-")
        elif plan.output is not None and is_url(plan.output):
            self._output = self._held.enter_context(local_folder(plan.output, plan.start))
        else:
            self._output = plan.output

        credentials = scratch / "credentials"
        settings = {name: plan.options.get(name) for name in SERVER_OPTIONS}
        settings |= {"listen": ray.util.get_node_ip_address(), "credentials": credentials}
        flags = as_flags({"workers": plan.workers, **settings})
        self._server = Child(
            [_programs.path_of("peertrain-server"), *flags],
            os.environ,
            farewell=signal.SIGKILL,
            cwd=existing(cwd),
        )
        self._held.callback(self._server.close)
        self._early: list[Line] = []
        while self._server.status is None:
            self._early += self._server.read(POLL_SECONDS)
            for line in self._early:
                if not line.is_stderr:
                    self._early.remove(line)
                    return Meeting(line.text, credentials.read_bytes(), self._output, stands_in)
        relay = Relay()
        relay.add(self._early)
        raise failure(self._server.status, relay.errors)

    def poll(self) -> News:
        lines, self._early = self._early + self._server.read(POLL_SECONDS), []
        return News(lines, self._server.status)

    def signal(self, number: int) -> None:
        self._server.signal(number)

    def summary(self) -> dict[str, Any]:
        return read_summary(self._output)

    def files(self) -> list[str]:
        return list(list_files(self._path("")))

    def discard_stand_in(self) -> None:
        shutil.rmtree(self._path(""))

    def read(self, name: str, offset: int) -> bytes:
        with self._path(name).open("rb") as file:
            file.seek(offset)
            return file.read(BLOCK_BYTES)

    def append(self, name: str, block: bytes) -> None:
        self._path(name).parent.mkdir(parents=True, exist_ok=True)
        with self._path(name).open("ab") as file:
            file.write(block)

    def _path(self, name: str) -> Path:
        assert self._output is not None
        return Path(self._output, name)

    def close(self) -> None:
        self._held.close()


class Runner:
    """Runs one worker. When that is killed, the actor dies too, so that Ray starts both again."""

    def __init__(self, plan: Plan, rank: int, meeting: Meeting, cwd: str) -> None:
        self._rank = rank
        self._scratch = tempfile.TemporaryDirectory(prefix="peertrain-")
        self._folder = Path(self._scratch.name)
        self._is_replacement = ray.get_runtime_context().was_current_actor_reconstructed
        credentials = self._folder / "credentials"
        credentials.touch(mode=0o600)
        credentials.write_bytes(meeting.credentials)
        threads = plan.options.get("threads") or 1
        variables = {
            "PEERTRAIN_COORDINATOR": meeting.address,
            "PEERTRAIN_CREDENTIALS": credentials,
            "PEERTRAIN_WORKERS": plan.workers,
            "PEERTRAIN_RANK": rank,
            # Ray shows each actor its own GPU alone.
            "PEERTRAIN_LOCAL_WORKERS": 1,
            "PEERTRAIN_LOCAL_RANK": 0,
            "PEERTRAIN_GPUS": plan.options.get("gpus") or "none",
            "PEERTRAIN_THREADS": threads,
            "OMP_NUM_THREADS": threads,
            "PEERTRAIN_ARRIVAL": "replacement" if self._is_replacement else None,
            "PEERTRAIN_HEARTBEAT": plan.options.get("heartbeat"),
            "PEERTRAIN_JOIN_TIMEOUT": plan.options.get("join_timeout"),
        }
        env = WORKER_DEFAULTS | _programs.environment() | dict(plan.variables)
        env |= {name: str(value) for name, value in variables.items() if value is not None}
        command = plan.unpack(self._folder, meeting.output)
        self._worker = Child(command, env, farewell=signal.SIGKILL, cwd=existing(cwd))

    def poll(self) -> News:
        lines = self._worker.read(POLL_SECONDS)
        status = self._worker.status
        if status is not None and status < 0:
            self._scratch.cleanup()
            os._exit(1)
        result = read_result(self._folder, self._rank) if status == 0 else None
        return News(lines, status, result, self._is_replacement)

    def close(self) -> None:
        self._worker.close()
        self._scratch.cleanup()
