"""Storing a long batch of new messages in many short writes, so that other requests do not wait behind one.

A new history goes into a draft: a conversation in no workspace, which nothing can find. A batch for a
conversation that exists goes beside its main branch. Either way, one last write makes it real.
"""

import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from app.core.history.branch import History
from app.errors import DatabaseUnavailable
from app.jsontext import Encoded
from app.services.erasing import remove_draft
from app.services.transactions import UnitOfWork
from app.store import backlog, conversations, messages
from app.store.db.database import Connection
from app.store.messages import SearchKeys

_SLICE_BYTES = 250_000
_ROW_BYTES = 500
_FEW_SLICES = 4


class Draft(NamedTuple):
    """The start of a history that is stored already."""

    pk: int
    length: int


class Batch(NamedTuple):
    """The messages of a history from `start` on, with what each is found by."""

    history: History
    keys: Sequence[SearchKeys]
    start: int = 0
    conversation: int | None = None
    """The conversation that holds the messages before them."""
    unindexed: bool = False
    """The keys hold no terms, which are left to the indexer."""


def is_long(bodies: Sequence[Encoded]) -> bool:
    return sum(map(len, bodies)) + _ROW_BYTES * len(bodies) > _FEW_SLICES * _SLICE_BYTES


@asynccontextmanager
async def drafted(
    transactions: UnitOfWork, batch: Batch, patient: bool = False
) -> AsyncIterator[Draft | None]:
    """Store a batch ahead of the block, unless it is short. A draft that is not made real is removed.

    A `patient` draft waits out an outage, as one with a paid reply should.
    """
    history, keys, first, known, unindexed = batch
    if not is_long(history.bodies[first:]):
        yield None
        return
    now, write = time.time(), transactions.persist if patient else transactions.write
    pk = known or await write(
        lambda connection: conversations.create_draft(connection, uuid.uuid4().hex, now)
    )

    def add(start: int, stop: int, connection: Connection) -> None:
        if not known or conversations.lock(connection, pk):
            messages.add(connection, pk, history, start, keys[start - first : stop - first], not known, now)
            if unindexed:
                backlog.add(connection, pk, start, stop)

    try:
        for start, stop in _slices(history.bodies, first):
            await write(partial(add, start, stop))
        yield Draft(pk, len(history))
    finally:
        with suppress(DatabaseUnavailable):
            await remove_draft(transactions, pk)


def _slices(bodies: Sequence[Encoded], start: int) -> Iterator[tuple[int, int]]:
    size = 0
    for stop, body in enumerate(bodies[start:], start + 1):
        size += len(body) + _ROW_BYTES
        if size >= _SLICE_BYTES or stop == len(bodies):
            yield start, stop
            start, size = stop, 0
