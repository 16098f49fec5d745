"""Starts servers on loopback, and measures their CPU time and memory."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

HOST = "127.0.0.1"
MB = 1_000_000
START_SECONDS = 120
# Longer than a wait for the disk, which uses no CPU either.
IDLE_SECONDS = 0.5
_POLL_SECONDS = 0.05
_LONGEST_BUSY_SECONDS = 180


class BenchmarkError(Exception):
    """The run is not valid, so it gives no figure."""


@dataclass
class Server:
    process: psutil.Process
    port: int
    folder: Path
    idle_seconds: float = IDLE_SECONDS
    """How long it must use no CPU to count as idle."""

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def cpu_seconds(self) -> float:
        return self._total(_cpu_seconds)

    def memory_mb(self) -> float:
        return self._total(lambda process: process.memory_info().rss) / MB

    async def settled_cpu_seconds(self) -> float:
        """CPU time once the server is idle, so that work put off until after a reply is counted."""
        recent = deque([self.cpu_seconds()], round(self.idle_seconds / _POLL_SECONDS))
        for _ in range(round(_LONGEST_BUSY_SECONDS / _POLL_SECONDS)):
            await asyncio.sleep(_POLL_SECONDS)
            before, now = recent[0], self.cpu_seconds()
            if len(recent) == recent.maxlen and now - before < 0.02 * self.idle_seconds:
                return now
            recent.append(now)
        raise BenchmarkError("the server did not become idle")

    def _total(self, measure: Callable[[psutil.Process], float]) -> float:
        total = measure(self.process)
        for child in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess, OSError):
                total += measure(child)
        return total


def _cpu_seconds(process: psutil.Process) -> float:
    if sys.platform == "linux":
        # The clock of clock_getcpuclockid(3), which Python lacks. psutil counts in 10 ms ticks.
        return time.clock_gettime(~process.pid << 3 | 2)
    times = process.cpu_times()
    return times.user + times.system


@contextmanager
def memory_samples(server: Server, every: float = 0.01) -> Iterator[list[float]]:
    """Sample resident memory in a thread, which a busy event loop cannot hold up."""
    samples = [server.memory_mb()]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(every):
            samples.append(server.memory_mb())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return int(listener.getsockname()[1])


@asynccontextmanager
async def serve(
    command: Sequence[str], port: int, env: Mapping[str, str] = {}, files: Mapping[str, str] = {}
) -> AsyncIterator[Server]:
    """Run a server in an empty home folder, so that none of the user's keys or settings reach it."""
    with tempfile.TemporaryDirectory(prefix="cutline-benchmark-") as name:
        folder = Path(name)
        for file, text in files.items():
            (folder / file).write_text(text)
        log = folder / "server.log"
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=folder,
                env={"PATH": os.environ["PATH"], "HOME": name, "LANG": "C.UTF-8", **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            await _until_listening(process, port)
            yield Server(psutil.Process(process.pid), port, folder)
        except Exception as error:
            error.add_note(f"End of the log of {' '.join(command[:3])}:\n{log.read_text()[-1500:]}")
            raise
        finally:
            await _stop(process)


async def _until_listening(process: asyncio.subprocess.Process, port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.returncode is None and time.monotonic() < deadline:
        # Cutline opens and closes its port once to check that it is free, which can reset a connection.
        with suppress(ConnectionError), socket.create_connection((HOST, port)):
            return
        await asyncio.sleep(0.02)
    raise BenchmarkError("the server did not start")


async def _stop(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        process.terminate()
    try:
        await asyncio.wait_for(process.wait(), 10)
    except TimeoutError:
        process.kill()
        await process.wait()
