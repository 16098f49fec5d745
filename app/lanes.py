"""Lanes, which decide where work runs: on the event loop, or in threads reserved for its kind.

The caller chooses a lane once, before the work starts. Each kind of work has a few threads of its own, so a
flood of one kind cannot take the threads of another. No workspace may use more than half of a lane's threads.
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

caller: contextvars.ContextVar[str | None] = contextvars.ContextVar("caller", default=None)
"""The workspace that the current request is for."""
_cancelled: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("cancelled", default=None)


class Lane:
    """A bounded set of threads. With none, work runs on the event loop."""

    def __init__(self, name: str, threads: int, *, slow: bool = False) -> None:
        self.slow = slow
        """Whether an SQL statement in this lane may take minutes even on a healthy database."""
        self._executor = ThreadPoolExecutor(threads, name) if threads else None
        self._threads_per_caller = max(threads // 2, 1)
        self._shares: WeakValueDictionary[str | None, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, work: Callable[[], T]) -> T:
        """Run work in this lane and return its result.

        If the caller is cancelled, queued work never starts.
        """
        if not self._executor:
            return call(work)
        context, cancelled = contextvars.copy_context(), threading.Event()
        context.run(_cancelled.set, cancelled)
        share = self._shares.setdefault(caller.get(), asyncio.Semaphore(self._threads_per_caller))
        await share.acquire()
        # The workspace's slot is freed when the thread finishes, which may be long after the caller has left.
        running = asyncio.wrap_future(self._executor.submit(context.run, _call_if_wanted, work))
        running.add_done_callback(lambda _: share.release())
        running.add_done_callback(ignore_failure)
        try:
            return await asyncio.shield(running)
        finally:
            cancelled.set()


LOOP = Lane("loop", 0)
"""Small chat requests that hold their whole history and only extend it, and queries for a single row."""
CHAT = Lane("chat", 8)
"""Other small chat requests, and summaries."""
LARGE_CHAT = Lane("large-chat", 4, slow=True)
REST = Lane("rest", 6)
"""REST calls that have no lane below."""
SCAN = Lane("scan", 4, slow=True)
"""Searches, reports and exports."""
IMPORT = Lane("import", 2, slow=True)
FORMAT = Lane("format", 2)
SIMULATION = Lane("simulation", 1, slow=True)
INDEX = Lane("index", 1, slow=True)
UPKEEP = Lane("upkeep", 2, slow=True)
"""Erasing, removing expired rows, and pricing stored calls."""
PAUSE_BETWEEN_WRITES = 0.01
"""Seconds to pause between writes, so that other processes, which poll for SQLite's lock, can get it."""


def call(work: Callable[[], T]) -> T:
    """Run work in the current thread, and turn a StopIteration into a RuntimeError.

    A future cannot hold a StopIteration, so whoever awaited the work would hang.
    """
    try:
        return work()
    except StopIteration as error:
        raise RuntimeError("an iterator ended early").with_traceback(error.__traceback__) from None


def _call_if_wanted(work: Callable[[], T]) -> T:
    stop_if_cancelled()
    return call(work)


def ignore_failure(future: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging the failure of work whose caller has left."""
    if not future.cancelled():
        future.exception()


def is_cancelled() -> bool:
    """Tell work in a thread whether its caller has stopped waiting for it."""
    return bool((cancelled := _cancelled.get()) and cancelled.is_set())


def stop_if_cancelled() -> None:
    """Raise if the caller has stopped waiting, so that long work in a thread ends early."""
    if is_cancelled():
        raise RuntimeError("the caller has left")


async def yield_to_loop() -> None:
    """Let the other requests that are ready finish their current step.

    Running one step for all of them, while its code is in the processor's cache, saves a tenth of the CPU.
    """
    await asyncio.sleep(0)
