"""Storing a long new history in many short writes, so that other requests do not wait behind one long one.

A draft is a conversation in no workspace, which nothing can find. One last write makes it the real one.
"""

import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from app.core.history.branch import History
from app.errors import DatabaseUnavailable
from app.services.erasing import remove_draft
from app.services.transactions import UnitOfWork
from app.store import conversations, messages
from app.store.db.database import Connection
from app.store.messages import SearchKeys

_SLICE_BYTES = 250_000
_ROW_BYTES = 500
_FEW_SLICES = 4


class Draft(NamedTuple):
    pk: int
    length: int


@asynccontextmanager
async def drafted(
    transactions: UnitOfWork, history: History, indexed: Sequence[SearchKeys], patient: bool = False
) -> AsyncIterator[Draft | None]:
    """Store a history as a draft, unless it is short or partly stored. One that is not made real is removed.

    A `patient` draft waits out an outage, as one with a paid reply should.
    """
    slices = [] if history.base.id else list(_slices(history))
    if len(slices) <= _FEW_SLICES:
        yield None
        return
    now, write = time.time(), transactions.persist if patient else transactions.write
    pk = await write(lambda connection: conversations.create_draft(connection, uuid.uuid4().hex, now))

    def add(start: int, stop: int, connection: Connection) -> None:
        messages.add(connection, pk, history, start, indexed[start:stop], True, now)

    try:
        for start, stop in slices:
            await write(partial(add, start, stop))
        yield Draft(pk, len(history))
    finally:
        with suppress(DatabaseUnavailable):
            await remove_draft(transactions, pk)


def _slices(history: History) -> Iterator[tuple[int, int]]:
    start = size = 0
    for stop, body in enumerate(history.bodies, 1):
        size += len(body) + _ROW_BYTES
        if size >= _SLICE_BYTES or stop == len(history):
            yield start, stop
            start, size = stop, 0
