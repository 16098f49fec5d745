"""Work that outlives the request that started it."""

import asyncio
from collections.abc import Coroutine, Hashable
from typing import Any

from app.errors import DatabaseUnavailable
from app.logs import log


class Background:
    def __init__(self) -> None:
        self._tasks: dict[asyncio.Task[None], Hashable] = {}

    def start(self, work: Coroutine[Any, Any, None], owner: Hashable = None) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks[task] = owner
        task.add_done_callback(self._ended)
        return task

    def cancel(self, owner: Hashable) -> None:
        for task, its_owner in self._tasks.items():
            if its_owner == owner:
                task.cancel()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()):
            report(error)


def report(error: BaseException) -> None:
    if isinstance(error, DatabaseUnavailable):
        log.warning("background work found the database unavailable")
    else:
        log.error("background work failed", exc_info=error)
