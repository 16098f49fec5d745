"""Deleting a conversation a slice at a time, and then its words from SQLite's search index."""

import uuid
from itertools import accumulate, takewhile

from sqlalchemy import Connection, delete, func, insert, select, update

from app import workload
from app.store.tables.history import conversations, messages
from app.store.tables.outages import index_purges, kept_responses

_c, _m = conversations.c, messages.c
_SLICE_ROWS, _SLICE_BYTES = 250, 500_000


def begin(connection: Connection, pk: int) -> bool:
    """Put a locked conversation out of everyone's reach, as an abandoned draft. True if all of it is gone."""
    workload.spend()
    hidden = {"workspace": "", "id": uuid.uuid4().hex, "updated_at": 0}
    connection.execute(update(conversations).filter_by(pk=pk).values(hidden))
    connection.execute(delete(kept_responses).filter_by(conversation=pk))
    return remove_slice(connection, pk)


def begin_if_idle(connection: Connection, pk: int, since: float) -> bool:
    """Begin, unless the conversation has gone on since a moment. True if it began."""
    chosen = select(_c.pk).filter_by(pk=pk).where(_c.updated_at < since, _c.workspace != "")
    if still_idle := connection.execute(chosen.with_for_update()).first() is not None:
        begin(connection, pk)
    return still_idle


def remove_slice(connection: Connection, pk: int) -> bool:
    """Delete some messages of a draft, and with the last of them the draft. True if it is gone."""
    workload.spend()
    if not connection.execute(select(_c.pk).filter_by(pk=pk, workspace="").with_for_update()).first():
        return True
    sized = select(_m.pk, func.length(_m.body)).filter_by(conversation=pk).limit(_SLICE_ROWS)
    rows = connection.execute(sized).all()
    within = takewhile(lambda total: total < _SLICE_BYTES, accumulate(size for _, size in rows))
    count = len(list(within)) + 1
    if count < len(rows) or len(rows) == _SLICE_ROWS:
        connection.execute(delete(messages).where(_m.pk.in_([row[0] for row in rows[:count]])))
        return False
    connection.execute(delete(conversations).filter_by(pk=pk))
    if connection.dialect.name == "sqlite":
        connection.execute(insert(index_purges))
    return True


def idle(connection: Connection, since: float, limit: int) -> list[int]:
    workload.spend()
    chosen = select(_c.pk).where(_c.updated_at < since, _c.workspace != "").limit(limit)
    return list(connection.execute(chosen).scalars())


def last_purge_due(connection: Connection) -> int | None:
    return connection.execute(select(func.max(index_purges.c.pk))).scalar()


def purged_through(connection: Connection, last: int) -> None:
    connection.execute(delete(index_purges).where(index_purges.c.pk <= last))
