"""Finding conversations and messages within a scope: by name, by the start of an id, and by terms."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, exists, func, select, true

from app.core.history.chain import MessageMeta
from app.core.search_scope import SearchScope
from app.store import search
from app.store.messages import META
from app.store.tables.history import IN_TRANSCRIPT, conversations, messages

_c, _m = conversations.c, messages.c
_MOST_HOLDERS = 32
_FEW_CONVERSATIONS = 32


class Extent(NamedTuple):
    """The scope that a search covers, and how many messages that holds."""

    scope: SearchScope
    messages: int
    conversations: list[int] | None
    """The conversations' primary keys if they are few, so that the search index can filter by them."""


class Found(NamedTuple):
    conversation: int
    meta: MessageMeta


def in_scope(scope: SearchScope, *, by_workspace: bool) -> ColumnElement[bool]:
    """Build the condition that a conversation is in scope. A deleted one has no workspace, so never is.

    Unless `by_workspace`, a concatenation stops the database from using the indexes on the workspace.
    """
    conditions = [(_c.workspace if by_workspace else _c.workspace + "") == scope.workspace]
    if scope.agent is not None:
        conditions.append(_c.agent == scope.agent)
    if scope.project is not None:
        conditions.append(_c.project == scope.project)
    if scope.folder is not None:
        conditions.append(_c.folder == scope.folder)
    return and_(*conditions)


def named(connection: Connection, scope: SearchScope, conversation_id: str) -> int | None:
    """Return the primary key of the conversation with this id, if it is in scope."""
    chosen = select(_c.pk).where(in_scope(scope, by_workspace=True), _c.id == conversation_id)
    return connection.execute(chosen).scalar()


def holders(connection: Connection, scope: SearchScope, id_prefix: str) -> list[tuple[int, str]]:
    """Find the messages whose id starts with a prefix, as pairs of conversation and full message id.

    Messages in a transcript come before those on other branches, and then the newest conversations first.
    """
    chosen = (
        select(_c.pk, _m.id)
        .join_from(messages, conversations, _c.pk == _m.conversation)
        # Ids are hexadecimal. Unlike LIKE, a range can use the index on both databases.
        .where(_m.id >= id_prefix, _m.id < id_prefix + "g", in_scope(scope, by_workspace=False))
        .order_by(IN_TRANSCRIPT.desc(), _c.updated_at.desc(), _c.pk.desc())
    )
    return [(pk, message_id) for pk, message_id in connection.execute(chosen.limit(_MOST_HOLDERS))]


def extent(connection: Connection, scope: SearchScope, conversation: int | None) -> Extent:
    """Count the messages in a scope, or in one conversation of it."""
    chosen = select(_c.pk, func.sum(_c.head_position + 1).over()).where(in_scope(scope, by_workspace=True))
    if conversation is not None:
        chosen = chosen.where(_c.pk == conversation)
    rows = connection.execute(chosen.limit(_FEW_CONVERSATIONS + 1)).all()
    listed = [pk for pk, _ in rows] if len(rows) <= _FEW_CONVERSATIONS else None
    return Extent(scope, int(rows[0][1]) if rows else 0, listed)


def holding(connection: Connection, searched: Extent, terms: Sequence[str], limit: int) -> list[Found]:
    """Find the newest messages of all chapters that hold all the terms."""
    if searched.conversations == []:
        return []
    # Unlike a join, this forces the database to start from the search index, and to query it only once.
    is_in_scope = exists().where(_c.pk == _m.conversation, in_scope(searched.scope, by_workspace=False))
    chosen = select(_m.conversation, *META).where(IN_TRANSCRIPT, is_in_scope.is_(true()))
    chosen = search.newest_matches(connection, chosen, terms, searched.conversations).limit(limit)
    return [Found(row[0], MessageMeta(*row[1:])) for row in connection.execute(chosen)]
