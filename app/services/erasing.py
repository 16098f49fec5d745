"""Erasing conversations in many short writes, so that other requests do not wait behind one long one.

The first write marks a conversation as deleted. Nothing can find it then, and a restart erases what is left.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from functools import partial

from app import lanes
from app.errors import DatabaseUnavailable
from app.services.access import ConversationRef
from app.services.background import Background
from app.services.caches import Caches
from app.services.transactions import UnitOfWork, after_commit
from app.store import conversations, erasures, recent_erasures, search
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection, Work

IsDue = Callable[[Connection, ConversationRecord], bool]

_BATCH_SIZE = 8
_LONGEST_REQUEST_SECONDS = 24 * 3600
# A purge rewrites the whole index, so after a slow one the next waits ten times as long as it took.
_QUICK_PURGE_SECONDS, _PAUSE_FACTOR = 0.25, 10
# How long a delete, and a shutdown, wait for a purge.
_DELETE_SECONDS, _CLOSE_SECONDS = 2, 5


class Eraser:
    def __init__(self, transactions: UnitOfWork, background: Background, caches: Caches) -> None:
        self._transactions = transactions
        self._background = background
        self._caches = caches
        self._purging, self._pausing = asyncio.Lock(), asyncio.Lock()
        self._purge_seconds = 0.0
        self._pause_until = 0.0

    async def delete(self, ref: ConversationRef) -> None:
        """Erase a conversation. Its words leave the search index before this returns, unless that is slow."""
        pk = await self._transactions.write(lambda connection: self._begin(connection, ref.lock(connection)))
        await asyncio.wait([self._background.start(self._finish([pk]))])
        purge = self._background.start(self._purge_after_pause())
        if self._purge_seconds < _DELETE_SECONDS and self._pause_until <= time.monotonic():
            await asyncio.wait([purge], timeout=_DELETE_SECONDS)

    async def erase(self, keys: Sequence[int], is_due: IsDue) -> int:
        """Lock each of these conversations, erase it if it is still due, and return how many were erased."""

        def begin(batch: Sequence[int], connection: Connection) -> list[int | None]:
            found = filter(None, [conversations.lock(connection, pk) for pk in batch])
            return [self._begin(connection, each) for each in found if is_due(connection, each)]

        # Locking in the order of the keys keeps two erasures from waiting for each other.
        keys, count = sorted(keys), 0
        for start in range(0, len(keys), _BATCH_SIZE):
            begun = await self._transactions.write(
                partial(begin, keys[start : start + _BATCH_SIZE]), lanes.UPKEEP
            )
            await self._finish(begun)
            await asyncio.sleep(lanes.PAUSE_BETWEEN_WRITES)
            count += len(begun)
        if count:
            self._background.start(self._purge_after_pause())
        return count

    async def resume(self) -> None:
        """Finish the erasures that a crash or an outage interrupted, and drop old records of erasures."""
        await self._finish(await self._transactions.read(erasures.unfinished, lanes.UPKEEP))
        await self._purge_after_pause()
        forget = partial(recent_erasures.remove_older, moment=time.time() - _LONGEST_REQUEST_SECONDS)
        await self._transactions.write(forget, lanes.UPKEEP)

    async def close(self) -> None:
        """Run a postponed purge, if it is quick. Otherwise it is left to the next start."""
        with contextlib.suppress(TimeoutError, DatabaseUnavailable):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self.purge()

    def _begin(self, connection: Connection, conversation: ConversationRecord) -> int | None:
        """Mark a locked conversation as deleted, and return its key if some of it is left to erase."""
        after_commit(connection, partial(self._caches.forget, conversation.workspace, conversation.id))
        return None if erasures.begin(connection, conversation.pk) else conversation.pk

    async def _finish(self, keys: Sequence[int | None]) -> None:
        for pk in filter(None, keys):
            await self.repeat(partial(erasures.remove_slice, pk=pk))

    async def repeat(self, step: Work[bool]) -> None:
        """Run a short write again and again, until it returns True."""
        while not await self._transactions.write(step, lanes.UPKEEP):  # noqa: ASYNC110
            await asyncio.sleep(lanes.PAUSE_BETWEEN_WRITES)

    async def _purge_after_pause(self) -> None:
        async with self._pausing:
            await asyncio.sleep(max(self._pause_until - time.monotonic(), 0))
            await self.purge()

    async def purge(self) -> None:
        """On SQLite, merge the search index, which holds deleted words until then, and shrink the file."""
        async with self._purging:
            if not (last := await self._transactions.read(erasures.last_purge_due, lanes.LOOP)):
                return
            started = time.monotonic()
            if not await self._transactions.write(partial(search.merge_segments, afresh=True), lanes.UPKEEP):
                await self.repeat(search.merge_segments)
            await self.repeat(erasures.release_pages)
            self._transactions.checkpoint_soon()
            await self._transactions.write(partial(erasures.purged_through, last=last), lanes.LOOP)
            self._purge_seconds = time.monotonic() - started
            if self._purge_seconds > _QUICK_PURGE_SECONDS:
                self._pause_until = time.monotonic() + _PAUSE_FACTOR * self._purge_seconds
