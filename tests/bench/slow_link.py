"""Runs a job whose workers reach each other only through a relay that delays every byte.

Workers learn each other's addresses from the coordinator, so one more relay stands before it, and
replaces each address by that of a delaying relay. All is on loopback, and needs no privilege.
"""

import asyncio
import contextlib
import re
import socket
import sys
import tempfile
from collections.abc import Callable

from programs import TIMEOUT, Figures, command_of, environment, figures_in
from trainers import BIN

HOST = "127.0.0.1"
# A relay has its target's port, which a call's proof of the secret is bound to.
RELAY_HOST = "127.0.0.2"
ADDRESS = re.compile(rb"127\.0\.0\.1:(\d{5})")
CHUNK_BYTES = 1 << 22

Rewrite = Callable[[bytes], bytes]


class Relays:
    def __init__(self, delay: float, tasks: asyncio.TaskGroup) -> None:
        self.delay = delay
        self.delayed_bytes = 0
        self.tasks = tasks
        self.listeners: list[asyncio.Task[None]] = []
        self.relayed: set[int] = set()

    def before_coordinator(self, port: int) -> None:
        self._listen(port, 0, lambda data: ADDRESS.sub(self._stand_in, data))

    def close(self) -> None:
        for listener in self.listeners:
            listener.cancel()

    def _stand_in(self, address: re.Match[bytes]) -> bytes:
        port = int(address[1])
        if port not in self.relayed:
            self.relayed.add(port)
            self._listen(port, self.delay, bytes)
        return f"{RELAY_HOST}:{port}".encode()

    def _listen(self, target: int, delay: float, rewrite_answers: Rewrite) -> None:
        async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            far_reader, far_writer = await asyncio.open_connection(HOST, target, limit=CHUNK_BYTES)
            self.tasks.create_task(self._pass_on(reader, far_writer, delay, bytes))
            self.tasks.create_task(self._pass_on(far_reader, writer, delay, rewrite_answers))

        async def serve() -> None:
            server = await asyncio.start_server(connect, sock=listener, limit=CHUNK_BYTES)
            await server.serve_forever()

        # asyncio turns Nagle's algorithm off only on sockets that name their protocol.
        listener = socket.socket(proto=socket.IPPROTO_TCP)
        listener.bind((RELAY_HOST, target))
        listener.listen()
        self.listeners.append(self.tasks.create_task(serve()))

    async def _pass_on(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        delay: float,
        rewrite: Rewrite,
    ) -> None:
        loop = asyncio.get_running_loop()
        # An empty chunk is the end.
        chunks: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def deliver() -> None:
            while (chunk := await chunks.get())[1]:
                await asyncio.sleep(chunk[0] - loop.time())
                if not writer.is_closing():
                    writer.write(chunk[1])
            writer.close()

        self.tasks.create_task(deliver())
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(CHUNK_BYTES):
                self.delayed_bytes += len(data) if delay else 0
                chunks.put_nowait((loop.time() + delay, rewrite(data)))
        chunks.put_nowait((0, b""))


async def run_job(
    program: str, workers: int, settings: dict[str, float], delay: float, credentials: str
) -> list[Figures]:
    start, pipe = asyncio.create_subprocess_exec, asyncio.subprocess.PIPE
    options = [f"--workers={workers}", f"--credentials={credentials}"]
    processes = [await start(BIN / "peertrain-server", *options, stdout=pipe)]
    try:
        async with asyncio.timeout(TIMEOUT), asyncio.TaskGroup() as tasks:
            assert processes[0].stdout
            port = int((await processes[0].stdout.readline()).split(b":")[1])
            relays = Relays(delay, tasks)
            relays.before_coordinator(port)
            env = environment(shared_memory=False) | {
                "PEERTRAIN_COORDINATOR": f"{RELAY_HOST}:{port}",
                "PEERTRAIN_CREDENTIALS": credentials,
                "PEERTRAIN_WORKERS": str(workers),
            }
            for rank in range(workers):
                own = env | {"PEERTRAIN_RANK": str(rank)}
                processes.append(await start(*command_of(program, settings), env=own, stdout=pipe))
            outputs = [(await process.communicate())[0] for process in processes[1:]]
            relays.close()
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if any(process.returncode != 0 for process in processes[1:]):
        sys.exit(f"error: {program} failed over the delayed link")
    if relays.delayed_bytes < settings["bytes"]:
        sys.exit("error: the workers' traffic went past the relay")
    return figures_in(b"".join(outputs).decode())


def launch_delayed(
    program: str, workers: int, settings: dict[str, float], delay: float
) -> list[Figures]:
    """`delay` is in seconds, each way."""
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(run_job(program, workers, settings, delay, f"{folder}/credentials"))
