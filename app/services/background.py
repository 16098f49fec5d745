"""Tasks that outlive the requests that start them."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from app.errors import DatabaseUnavailable
from app.logs import log


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def wait(self) -> None:
        """Wait for the tasks that are running now."""
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            report(error)


def report(error: BaseException) -> None:
    """Log a failure, unless it is a database outage, which is logged once where it is detected."""
    if not isinstance(error, DatabaseUnavailable):
        log.error("background work failed", exc_info=error)
