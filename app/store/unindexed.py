"""The messages that wait to be indexed.

There is no separate queue: a row is unindexed while its `terms` column is empty, so none can be missed.
"""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, literal_column, select, text, update

from app import jsontext
from app.core.history.message import Api
from app.core.search_scope import SearchScope
from app.store import lookup
from app.store.db.statements import fetch
from app.store.messages import SLICE_BYTES, SLICE_ROWS, slice_of
from app.store.tables.history import NOT_DELETED, conversations, messages

_c, _m = conversations.c, messages.c
# A bound value would keep either database from using the partial index.
_UNINDEXED = _m.terms == literal_column("''")
_FIRST = select(func.min(_m.position)).where(_m.conversation == bindparam("conversation"), _UNINDEXED)
_SET_TERMS = update(messages).where(_m.pk == bindparam("message"))
# One statement for all rows, since a thread waits for the GIL after each. SQLite reuses the keys of deleted
# messages, so the GLOB checks that a row still belongs to the conversation that its document names.
_GIVEN = (
    "json_each(:documents) AS given WHERE messages.pk = CAST(given.key AS INTEGER) "
    "AND length(messages.terms) = 0 AND given.value GLOB '§' || messages.conversation || ' *'"
)
_ADD_TO_FTS = text(
    f"INSERT INTO message_search (rowid, terms) SELECT pk, given.value FROM messages, {_GIVEN}"
)
_SET_TERMS_IN_SQLITE = text(f"UPDATE messages SET terms = given.value FROM {_GIVEN}")


class Unindexed(NamedTuple):
    pk: int
    conversation: int
    api: Api
    body: bytes


def first_position(connection: Connection, conversation: int) -> int | None:
    """Return the position from which a conversation's index may be incomplete."""
    position: int | None = fetch(connection, _FIRST, conversation=conversation)[0][0]
    return position


def some(connection: Connection, within: SearchScope | int | None) -> tuple[list[Unindexed], bool]:
    """Read a batch of unindexed messages, and tell whether the batch is full, so that more may be left.

    `within` is a scope, a conversation's primary key, or None for all messages.
    """
    owner = select(_c.pk).where(_c.pk == _m.conversation, NOT_DELETED)
    conditions = [_UNINDEXED]
    if isinstance(within, SearchScope):
        owner = owner.where(lookup.in_scope(within, by_workspace=False))
    elif within:
        conditions.append(_m.conversation == within)
    # Unlike a join, a scalar subquery makes the database start from the partial index.
    keys = slice_of(*conditions, owner.scalar_subquery().is_not(None))
    chosen = select(_m.pk, _m.conversation, _c.api, _m.body).join(conversations).where(_m.pk.in_(keys))
    rows = [Unindexed(*row) for row in connection.execute(chosen.order_by(_m.pk)).all()]
    return rows, len(rows) == SLICE_ROWS or sum([len(row.body) for row in rows]) >= SLICE_BYTES


def add_documents(connection: Connection, documents: Mapping[int, str]) -> bool:
    """Index messages, given their documents by primary key.

    Returns False if some were skipped because they are already indexed, deleted or locked.
    """
    if connection.dialect.name == "sqlite":
        values = {"documents": jsontext.dumps(documents).decode()}
        connection.execute(_ADD_TO_FTS, values)
        return connection.execute(_SET_TERMS_IN_SQLITE, values).rowcount == len(documents)
    # Waiting for a row's lock could deadlock with a chat's write. `length` keeps PostgreSQL from scanning
    # the partial index, which it believes to be nearly empty.
    free = (
        select(_m.pk)
        .where(_m.pk.in_(documents), func.length(_m.terms) == 0)
        .with_for_update(skip_locked=True)
    )
    if rows := [{"message": pk, "terms": documents[pk]} for pk in connection.scalars(free)]:
        connection.execute(_SET_TERMS, rows)
    return len(rows) == len(documents)
