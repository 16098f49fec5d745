"""Indexing a long history after its reply, so that the client does not wait for that.

What is left to do is stored, so it survives a crash, and any replica finishes it before a search.
"""

import asyncio
from functools import partial

from app.dialects import DIALECTS
from app.services import storing
from app.services.background import Background
from app.services.memory import HeldBytes
from app.services.transactions import UnitOfWork
from app.store import backlog, conversations
from app.store.backlog import Waiting
from app.store.db.database import Connection

_SLICE_MESSAGES = 200
# Long histories tend to come together, as after a restart of their client, and their replies go first.
_PAUSE_SECONDS, _MOST_PAUSES, _BUSY_BYTES = 0.01, 3000, 1_000_000


class Indexer:
    def __init__(self, transactions: UnitOfWork, background: Background, held: HeldBytes) -> None:
        self._held = held
        self._transactions = transactions
        self._background = background
        self._one_slice = asyncio.Lock()
        self._due = False

    def start_soon(self) -> None:
        if not self._due:
            self._due = True
            self._background.start(self._in_quiet_moments())

    async def catch_up(self, workspace: str | None = None) -> None:
        """Index all that waits, in one workspace or in any."""
        while await self._index_slice(workspace):
            pass

    async def _in_quiet_moments(self) -> None:
        """Index all that waits, and give way to large requests for a limited time in all."""
        pauses = 0
        await asyncio.sleep(_PAUSE_SECONDS)
        while True:
            if self._held.total >= _BUSY_BYTES and pauses < _MOST_PAUSES:
                pauses += 1
                await asyncio.sleep(_PAUSE_SECONDS)
                continue
            self._due = False
            if not await self._index_slice(None):
                return

    async def _index_slice(self, workspace: str | None) -> bool:
        """Index the next slice. False if none waits."""
        find = partial(backlog.next_run, workspace=workspace)
        if not await self._transactions.read(find):
            return False
        async with self._one_slice:
            if waiting := await self._transactions.read(find):
                await self._index_start_of(waiting)
        return True

    async def _index_start_of(self, waiting: Waiting) -> None:
        pk, api, start, stop = waiting
        through = min(start + _SLICE_MESSAGES, stop)
        bodies = await self._transactions.read(
            lambda connection: backlog.bodies(connection, pk, start, through)
        )
        keys = await storing.index(DIALECTS[api], list(bodies.values()))
        terms = {row: each.terms for row, each in zip(bodies, keys, strict=True)}

        def write(connection: Connection) -> None:
            if conversations.lock(connection, pk):
                backlog.settle(connection, waiting, through, terms)

        await self._transactions.write(write)
