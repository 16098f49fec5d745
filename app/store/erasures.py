"""Erasing conversations in short writes, and then purging what SQLite's index and file still hold."""

import uuid

from sqlalchemy import Connection, delete, func, insert, select, text, update

from app.store.conversations import of_user
from app.store.messages import slice_of
from app.store.tables.history import conversations, messages
from app.store.tables.money import charges
from app.store.tables.outages import index_purges, kept_responses
from app.store.tables.scopes import keys, scopes
from app.store.tables.upstream import learned_windows

_c, _m = conversations.c, messages.c
_PAGES_AT_ONCE, _CHARGES_AT_ONCE = 500, 2000


def begin(connection: Connection, pk: int) -> bool:
    """Mark a locked conversation as deleted, and erase a first batch. Returns True if nothing is left."""
    hidden = {"workspace": "", "id": uuid.uuid4().hex, "updated_at": 0}
    connection.execute(update(conversations).filter_by(pk=pk).values(hidden))
    connection.execute(delete(kept_responses).filter_by(conversation=pk))
    return remove_slice(connection, pk)


def remove_slice(connection: Connection, pk: int) -> bool:
    """Erase a batch of a deleted conversation's messages, and finally its row. Returns True once gone."""
    if not connection.execute(select(_c.pk).filter_by(pk=pk, workspace="").with_for_update()).first():
        return True
    connection.execute(delete(messages).where(_m.pk.in_(slice_of(_m.conversation == pk))))
    if connection.execute(select(_m.pk).filter_by(conversation=pk).limit(1)).first():
        return False
    connection.execute(delete(conversations).filter_by(pk=pk))
    request_purge(connection)
    return True


def request_purge(connection: Connection) -> None:
    """Record that SQLite's search index holds words of deleted text, and must be purged."""
    if connection.dialect.name == "sqlite":
        connection.execute(insert(index_purges))


def unfinished(connection: Connection) -> list[int]:
    """List the deleted conversations that still have rows."""
    return list(connection.execute(select(_c.pk).filter_by(workspace="")).scalars())


def in_workspace(connection: Connection, workspace: str, user: str | None) -> list[int]:
    """List the primary keys of a workspace's conversations, or of one user's, including unlisted ones."""
    chosen = select(_c.pk).filter_by(workspace=workspace).order_by(_c.pk)
    return list(connection.scalars(chosen.where(_c.pk.in_(of_user(user))) if user else chosen))


def remove_settings(connection: Connection, workspace: str) -> None:
    """Delete a workspace's keys, agents, policies and learned windows."""
    for table in (keys, scopes, learned_windows):
        connection.execute(delete(table).filter_by(workspace=workspace))


def remove_some_charges(connection: Connection, workspace: str) -> bool:
    """Delete some of a workspace's charges. True once none is left."""
    chosen = select(charges.c.pk).filter_by(workspace=workspace).limit(_CHARGES_AT_ONCE)
    return not connection.execute(delete(charges).where(charges.c.pk.in_(chosen))).rowcount


def last_purge_due(connection: Connection) -> int | None:
    """Return the number of the newest pending request to purge the index, or None if there is none."""
    return connection.execute(select(func.max(index_purges.c.pk))).scalar()


def purged_through(connection: Connection, last: int) -> None:
    """Mark the purge requests up to and including `last` as done."""
    connection.execute(delete(index_purges).where(index_purges.c.pk <= last))


def release_pages(connection: Connection) -> bool:
    """Return some of SQLite's free pages to the file system. True once there are no more to return."""
    before = connection.execute(text("PRAGMA page_count")).scalar_one()
    # The pragma frees one page for each step, and the driver makes only the first step.
    for _ in range(min(connection.execute(text("PRAGMA freelist_count")).scalar_one(), _PAGES_AT_ONCE)):
        connection.connection.cursor().execute("PRAGMA incremental_vacuum(1)")
    return bool(before - connection.execute(text("PRAGMA page_count")).scalar_one() < _PAGES_AT_ONCE)
