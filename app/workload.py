"""The one rule for where work runs: it starts on the event loop, and moves to a thread if it proves long.

Code that is about to handle much data says so with `spend`. Once a piece of work has spent its allowance,
it is abandoned and run again in a thread, so it must change nothing but a transaction. Short work stays,
since the hop to a thread costs more than it does.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")

# What it costs, in about nanoseconds, to handle one byte or one row.
SCAN_BYTE, PARSE_BYTE, STORE_BYTE = 1, 8, 80
READ_ROW, STORE_ROW = 4_000, 100_000
_ALLOWANCE = 4_000_000

_SLICE_SECONDS = 0.001
_TURNS_BETWEEN_SLICES = 8
_left: ContextVar[list[float] | None] = ContextVar("allowance_left", default=None)


class TooLong(BaseException):
    """Work on the event loop has spent its allowance. Like a cancellation, it is no error of the work's."""


def spend(cost: float = float("inf")) -> None:
    """Declare the cost of what comes next. With no figure, it has no bound: a search, a list or a delete."""
    if left := _left.get():
        left[0] -= cost
        if left[0] < 0:
            raise TooLong


def on_loop(work: Callable[..., T], *arguments: Any) -> T:
    """Run work here, under the allowance. Raises TooLong."""
    token = _left.set([_ALLOWANCE])
    try:
        return work(*arguments)
    finally:
        _left.reset(token)


async def run(work: Callable[[], T]) -> T:
    """Run work where the rule puts it."""
    try:
        return on_loop(work)
    except TooLong:
        return await asyncio.to_thread(work)


async def keep_in_step() -> None:
    """Let the other requests that are ready finish this step first.

    Running one step for all of them, while its code is in the processor's cache, saves a tenth of the CPU.
    """
    await asyncio.sleep(0)


async def run_each(work: Callable[[U], T], items: Iterable[U]) -> list[T]:
    """Run work on each item in order, and let other requests run in between.

    Many short pieces serve other requests better than one busy thread, for which the loop would wait on
    Python's lock after every read, write and query.
    """
    results, pause_at = [], time.perf_counter() + _SLICE_SECONDS
    for item in items:
        results.append(await run(partial(work, item)))
        if time.perf_counter() > pause_at:
            # A request takes many turns of the loop, and should not wait for a slice between each two.
            for _ in range(_TURNS_BETWEEN_SLICES):
                await asyncio.sleep(0)
            pause_at = time.perf_counter() + _SLICE_SECONDS
    return results
