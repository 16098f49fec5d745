"""Work that runs beside requests: in tasks that outlive them, in threads, or in slices."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence, Sized
from typing import Any, TypeVar

from app.errors import DatabaseUnavailable
from app.logs import log

T = TypeVar("T")

_SLICE_SECONDS = 0.001
_TURNS_BETWEEN_SLICES = 8
_LARGE_MESSAGE_BYTES = 500_000


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            report(error)


def report(error: BaseException) -> None:
    if isinstance(error, DatabaseUnavailable):
        log.warning("background work found the database unavailable")
    else:
        log.error("background work failed", exc_info=error)


async def offloaded(large: bool, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if large else work()


async def paced(steps: Iterable[T], bodies: Sequence[Sized]) -> list[T]:
    """Take the steps of some work on messages, and let other requests run between them.

    A busy thread is worse for them: the loop would wait for Python's lock after every read, write and query.
    So a thread is used only when one step alone would take long.
    """
    if max(map(len, bodies), default=0) > _LARGE_MESSAGE_BYTES:
        return await asyncio.to_thread(list, steps)
    results, pause_at = [], time.perf_counter() + _SLICE_SECONDS
    for result in steps:
        results.append(result)
        if time.perf_counter() > pause_at:
            await _give_way()
            pause_at = time.perf_counter() + _SLICE_SECONDS
    return results


async def _give_way() -> None:
    """A request takes many turns of the loop, and should not wait for a slice between each two."""
    for _ in range(_TURNS_BETWEEN_SLICES):
        await asyncio.sleep(0)
