"""Indexing messages for search, shortly after they are stored.

The database records which messages are not indexed yet. So a crash loses nothing, and any process can finish
the work before a search.
"""

import asyncio
from functools import partial

from app import lanes, logs
from app.core.search_scope import SearchScope
from app.dialects import DIALECTS
from app.services.background import Background
from app.services.transactions import UnitOfWork
from app.store import search, unindexed

# Indexing many replies in one write costs far less than a write for each.
_GATHER_SECONDS = 1
_LOCKED_PAUSE_SECONDS = 0.02


class Indexer:
    """Adds stored messages to the search index, in the background or before a search."""

    def __init__(self, transactions: UnitOfWork, background: Background) -> None:
        self._transactions = transactions
        self._background = background
        self._one_slice = asyncio.Lock()
        self._due = False
        self._task: asyncio.Task[None] | None = None

    def start_soon(self) -> None:
        """Schedule background indexing, which starts after a short delay so that it can batch messages."""
        self._due = True
        if not self._task or self._task.done():
            self._task = self._background.start(self._index_while_due())

    async def catch_up(self, within: SearchScope | int | None = None) -> None:
        """Index all waiting messages in a scope, in the conversation with this primary key, or anywhere."""
        # This first check takes no lock, so a search with nothing to index does not wait for other indexing.
        more = bool((await self._transactions.read(partial(unindexed.some, within=within), lanes.SCAN))[0])
        while more:
            more = await self._index_slice(within)

    async def _index_while_due(self) -> None:
        # This task serves all requests, so it drops the log fields of the one that started it.
        logs.begin()
        while self._due:
            await asyncio.sleep(_GATHER_SECONDS)
            self._due = False
            while await self._index_slice(None):
                pass

    async def _index_slice(self, within: SearchScope | int | None) -> bool:
        """Index the next batch of messages, and tell whether more may be waiting."""
        # One slice at a time, so that a search and the background work do not both compute the same one.
        async with self._one_slice:
            rows, more = await self._transactions.read(partial(unindexed.some, within=within), lanes.INDEX)
            if not rows:
                return False
            documents = await lanes.INDEX.run(partial(_documents_of, rows))
            add = partial(unindexed.add_documents, documents=documents)
            all_added = await self._transactions.write(add, lanes.INDEX)
        if not all_added:
            await asyncio.sleep(_LOCKED_PAUSE_SECONDS)
        return more or not all_added


def _documents_of(rows: list[unindexed.Unindexed]) -> dict[int, str]:
    return {
        pk: search.document(conversation, search.terms_of(DIALECTS[api].parse_encoded(body).transcript))
        for pk, conversation, api, body in rows
    }
