"""Storing a long new history in many short writes, so that other requests do not wait behind one long one.

A draft is a conversation in no workspace, which nothing can find. One last write makes it the real one.
"""

import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from app.core.history import History
from app.errors import DatabaseUnavailable
from app.store import conversations, messages
from app.store.database import Connection, Database
from app.store.messages import Indexed

_SLICE_BYTES = 250_000
_ROW_BYTES = 500
_FEW_SLICES = 4
_ABANDONED_SECONDS = 3600


class Draft(NamedTuple):
    pk: int
    length: int


@asynccontextmanager
async def drafted(
    database: Database, history: History, indexed: Sequence[Indexed]
) -> AsyncIterator[Draft | None]:
    """None for a short history. A draft that the block does not make real is removed."""
    slices = list(_slices(history))
    if len(slices) <= _FEW_SLICES:
        yield None
        return
    now = time.time()
    pk = await database.write(
        lambda connection: conversations.create_draft(connection, uuid.uuid4().hex, now)
    )

    def add(start: int, stop: int, connection: Connection) -> None:
        messages.add(connection, pk, history, start, indexed[start:stop], True, now)

    try:
        for start, stop in slices:
            await database.write(partial(add, start, stop))
        yield Draft(pk, len(history))
    finally:
        with suppress(DatabaseUnavailable):
            await database.write(lambda connection: conversations.remove_draft(connection, pk))


async def remove_abandoned(database: Database) -> None:
    """Those that a crash or an outage left."""
    since = time.time() - _ABANDONED_SECONDS
    for pk in await database.read(lambda connection: conversations.drafts(connection, since)):
        await database.write(partial(conversations.remove_draft, pk=pk))


def _slices(history: History) -> Iterator[tuple[int, int]]:
    start = size = 0
    for stop, body in enumerate(history.bodies, 1):
        size += len(body) + _ROW_BYTES
        if size >= _SLICE_BYTES or stop == len(history):
            yield start, stop
            start, size = stop, 0
