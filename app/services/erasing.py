"""Erasing conversations in many short writes, so that other requests do not wait behind one long one.

The first write turns a conversation into a draft, which nothing can find and which a restart also removes.
"""

import asyncio
import time
from functools import partial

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
_QUICK_PURGE_SECONDS = 2
# A purge rewrites the whole index, so a slow one is followed by a rest of this many times its length.
_RESTS_PER_PURGE = 10


async def remove_draft(transactions: UnitOfWork, pk: int) -> None:
    """Remove a draft, if it still is one."""
    while not await transactions.write(partial(erasures.remove_slice, pk=pk)):  # noqa: ASYNC110
        await asyncio.sleep(_PAUSE_SECONDS)


class Eraser:
    def __init__(self, transactions: UnitOfWork, background: Background) -> None:
        self._transactions = transactions
        self._background = background
        self._purging = asyncio.Lock()
        self._purge_is_quick = True

    async def delete(self, ref: ConversationRef) -> None:
        """Erase a conversation. Its words leave the search index before this returns, unless that is slow."""

        def begin(connection: Connection) -> int | None:
            pk = ref.lock(connection).pk
            return None if erasures.begin(connection, pk) else pk

        if unfinished := await self._transactions.write(begin):
            await asyncio.wait([self._background.start(remove_draft(self._transactions, unfinished))])
        purge = self._background.start(self._purge())
        if self._purge_is_quick:
            await asyncio.wait([purge], timeout=_QUICK_PURGE_SECONDS)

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

    async def _purge(self) -> None:
        """Clear SQLite's search index of deleted words, which it keeps until their segments are merged."""
        async with self._purging:
            if not (last := await self._transactions.read(erasures.last_purge_due)):
                return
            started = time.monotonic()
            merged = await self._transactions.write(partial(search.merge_segments, afresh=True))
            while not merged:
                await asyncio.sleep(_PAUSE_SECONDS)
                merged = await self._transactions.write(search.merge_segments)
            await self._transactions.write(partial(erasures.purged_through, last=last))
            seconds = time.monotonic() - started
            self._purge_is_quick = seconds < _QUICK_PURGE_SECONDS
            if not self._purge_is_quick:
                await asyncio.sleep(_RESTS_PER_PURGE * seconds)
