"""Erasing conversations in many short writes, so that other requests do not wait behind one long one.

The first write turns a conversation into a draft, which nothing can find and which a restart also removes.
"""

import asyncio
import contextlib
import time
from functools import partial

from app.errors import DatabaseUnavailable
from app.logs import log
from app.services.access import ConversationRef
from app.services.background import Background
from app.services.transactions import UnitOfWork
from app.store import conversations, erasures, search
from app.store.db.database import Connection

_ABANDONED_SECONDS = 3600
_RETENTION_BATCH = 500
# Other processes poll for SQLite's lock, and would never find it free between two slices.
_PAUSE_SECONDS = 0.01
# A purge rewrites the whole index, so one that is not quick is followed by a rest of ten times its length.
_QUICK_PURGE_SECONDS, _RESTS_PER_PURGE = 0.25, 10
# How long a delete, and a shutdown, wait for a purge.
_DELETE_SECONDS, _CLOSE_SECONDS = 2, 5


async def remove_draft(transactions: UnitOfWork, pk: int) -> None:
    """Remove a draft, if it still is one."""
    while not await transactions.write(partial(erasures.remove_slice, pk=pk)):  # noqa: ASYNC110
        await asyncio.sleep(_PAUSE_SECONDS)


class Eraser:
    def __init__(self, transactions: UnitOfWork, background: Background) -> None:
        self._transactions = transactions
        self._background = background
        self._purging = asyncio.Lock()
        self._purge_seconds = 0.0
        self._rest_until = 0.0

    async def delete(self, ref: ConversationRef) -> None:
        """Erase a conversation. Its words leave the search index before this returns, unless that is slow."""

        def begin(connection: Connection) -> int | None:
            pk = ref.lock(connection).pk
            return None if erasures.begin(connection, pk) else pk

        if unfinished := await self._transactions.write(begin):
            await asyncio.wait([self._background.start(remove_draft(self._transactions, unfinished))])
        purge = self._background.start(self._purge())
        if self._purge_seconds < _DELETE_SECONDS and self._rest_until <= time.monotonic():
            await asyncio.wait([purge], timeout=_DELETE_SECONDS)

    async def expire(self, idle_seconds: float) -> None:
        """Erase the conversations that have been idle for this long."""
        since, transactions = time.time() - idle_seconds, self._transactions
        while idle := await transactions.read(partial(erasures.idle, since=since, limit=_RETENTION_BATCH)):
            count = 0
            for pk in idle:
                count += await transactions.write(partial(erasures.begin_if_idle, pk=pk, since=since))
                await remove_draft(transactions, pk)
            log.info("idle conversations deleted", extra={"fields": {"count": count}})
            self._background.start(self._purge())

    async def resume(self) -> None:
        """Finish what a crash or an outage cut short: erasures, and the drafts of histories never stored."""
        since = time.time() - _ABANDONED_SECONDS
        for pk in await self._transactions.read(lambda connection: conversations.drafts(connection, since)):
            await remove_draft(self._transactions, pk)
        await self._purge()

    async def close(self) -> None:
        """Finish a purge that was put off, if it is short. The next start does otherwise."""
        self._rest_until = 0
        with contextlib.suppress(TimeoutError, DatabaseUnavailable):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._purge()

    async def _purge(self) -> None:
        """Clear SQLite's search index of deleted words, which it keeps until their segments are merged."""
        async with self._purging:
            await asyncio.sleep(max(self._rest_until - time.monotonic(), 0))
            if not (last := await self._transactions.read(erasures.last_purge_due)):
                return
            started = time.monotonic()
            merged = await self._transactions.write(partial(search.merge_segments, afresh=True))
            while not merged:
                await asyncio.sleep(_PAUSE_SECONDS)
                merged = await self._transactions.write(search.merge_segments)
            await self._transactions.write(partial(erasures.purged_through, last=last))
            self._purge_seconds = time.monotonic() - started
            if self._purge_seconds > _QUICK_PURGE_SECONDS:
                self._rest_until = time.monotonic() + _RESTS_PER_PURGE * self._purge_seconds
