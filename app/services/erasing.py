"""Erasing conversations in many short writes, so that other requests do not wait behind one long one.

The first write marks a conversation as deleted. Nothing can find it then, and a restart erases what is left.
"""

import asyncio
import contextlib
import time
from functools import partial

from app import lanes
from app.errors import DatabaseUnavailable
from app.logs import log
from app.services.access import ConversationRef
from app.services.background import Background
from app.services.caches import Caches
from app.services.transactions import UnitOfWork, after_commit
from app.store import conversations, erasures, search
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection, Work

_RETENTION_BATCH = 500
# A purge rewrites the whole index, so one that is not quick is followed by a rest of ten times its length.
_QUICK_PURGE_SECONDS, _RESTS_PER_PURGE = 0.25, 10
# How long a delete, and a shutdown, wait for a purge.
_DELETE_SECONDS, _CLOSE_SECONDS = 2, 5


class Eraser:
    def __init__(self, transactions: UnitOfWork, background: Background, caches: Caches) -> None:
        self._transactions = transactions
        self._background = background
        self._caches = caches
        self._purging = asyncio.Lock()
        self._purge_seconds = 0.0
        self._rest_until = 0.0

    async def delete(self, ref: ConversationRef) -> None:
        """Erase a conversation. Its words leave the search index before this returns, unless that is slow."""
        pk = await self._transactions.write(lambda connection: self._begin(connection, ref.lock(connection)))
        if pk:
            await asyncio.wait([self._background.start(self._finish(pk))])
        purge = self._background.start(self._purge())
        if self._purge_seconds < _DELETE_SECONDS and self._rest_until <= time.monotonic():
            await asyncio.wait([purge], timeout=_DELETE_SECONDS)

    async def expire(self, idle_seconds: float) -> None:
        """Erase the conversations that have been idle for this long."""
        since, transactions = time.time() - idle_seconds, self._transactions

        def begin_if_idle(pk: int, connection: Connection) -> bool:
            conversation = conversations.lock(connection, pk)
            if not conversation or conversation.updated_at >= since:
                return False
            self._begin(connection, conversation)
            return True

        find = partial(erasures.idle, since=since, limit=_RETENTION_BATCH)
        while idle := await transactions.read(find, lanes.UPKEEP):
            count = 0
            for pk in idle:
                count += await transactions.write(partial(begin_if_idle, pk), lanes.UPKEEP)
                await self._finish(pk)
            log.info("idle conversations deleted", extra={"fields": {"count": count}})
            self._background.start(self._purge())

    async def resume(self) -> None:
        """Finish the erasures that a crash or an outage interrupted."""
        for pk in await self._transactions.read(erasures.unfinished, lanes.UPKEEP):
            await self._finish(pk)
        await self._purge()

    async def close(self) -> None:
        """Finish a purge that was put off, if it is short. The next start does otherwise."""
        self._rest_until = 0
        with contextlib.suppress(TimeoutError, DatabaseUnavailable):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._purge()

    def _begin(self, connection: Connection, conversation: ConversationRecord) -> int | None:
        """Mark a locked conversation as deleted. Returns its key if some of it is left to erase."""
        after_commit(connection, partial(self._caches.forget, conversation.workspace, conversation.id))
        return None if erasures.begin(connection, conversation.pk) else conversation.pk

    async def _finish(self, pk: int) -> None:
        await self._repeat(partial(erasures.remove_slice, pk=pk))

    async def _repeat(self, step: Work[bool]) -> None:
        """Run a short write again and again, until it returns True."""
        while not await self._transactions.write(step, lanes.UPKEEP):  # noqa: ASYNC110
            await asyncio.sleep(lanes.PAUSE_BETWEEN_WRITES)

    async def _purge(self) -> None:
        """On SQLite, merge the search index, which holds deleted words until then, and shrink the file."""
        async with self._purging:
            await asyncio.sleep(max(self._rest_until - time.monotonic(), 0))
            if not (last := await self._transactions.read(erasures.last_purge_due, lanes.LOOP)):
                return
            started = time.monotonic()
            if not await self._transactions.write(partial(search.merge_segments, afresh=True), lanes.UPKEEP):
                await self._repeat(search.merge_segments)
            await self._repeat(erasures.release_pages)
            self._transactions.checkpoint_soon()
            await self._transactions.write(partial(erasures.purged_through, last=last), lanes.LOOP)
            self._purge_seconds = time.monotonic() - started
            if self._purge_seconds > _QUICK_PURGE_SECONDS:
                self._rest_until = time.monotonic() + _RESTS_PER_PURGE * self._purge_seconds
