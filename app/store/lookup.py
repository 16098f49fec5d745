"""Finding conversations and messages within a reach: by name, by the start of an id, and by terms."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, exists, func, select, true

from app import workload
from app.core.history.chain import MessageMeta
from app.core.reach import Reach
from app.store import search
from app.store.messages import META
from app.store.tables.history import IN_TRANSCRIPT, conversations, messages

_c, _m = conversations.c, messages.c
_MOST_HOLDERS = 32
_FEW_CONVERSATIONS = 32


class Extent(NamedTuple):
    """What a search covers."""

    reach: Reach
    messages: int
    conversations: list[int] | None
    """Listed if they are few, so that the index itself can narrow the search."""


class Found(NamedTuple):
    conversation: int
    meta: MessageMeta


def _within(reach: Reach, *, by_workspace: bool) -> ColumnElement[bool]:
    """Say in SQL which conversations are in reach. Drafts are in none, since no workspace's name is empty.

    Unless `by_workspace`, a concatenation keeps the planner off the workspace's indexes.
    """
    conditions = [(_c.workspace if by_workspace else _c.workspace + "") == reach.workspace]
    if reach.agent is not None:
        conditions.append(_c.agent == reach.agent)
    if reach.project is not None:
        conditions.append(_c.project == reach.project)
    return and_(*conditions)


def named(connection: Connection, reach: Reach, conversation_id: str) -> int | None:
    chosen = select(_c.pk).where(_within(reach, by_workspace=True), _c.id == conversation_id)
    return connection.execute(chosen).scalar()


def holders(connection: Connection, reach: Reach, id_prefix: str) -> list[tuple[int, str]]:
    """Find the conversations that hold a message, each with its whole id: main branches, then the newest."""
    workload.spend()
    chosen = (
        select(_c.pk, _m.id)
        .join_from(messages, conversations, _c.pk == _m.conversation)
        # Ids are hexadecimal. Unlike LIKE, a range can use the index on both databases.
        .where(_m.id >= id_prefix, _m.id < id_prefix + "g", _within(reach, by_workspace=False))
        .order_by(IN_TRANSCRIPT.desc(), _c.updated_at.desc(), _c.pk.desc())
    )
    return [(pk, message_id) for pk, message_id in connection.execute(chosen.limit(_MOST_HOLDERS))]


def extent(connection: Connection, reach: Reach, conversation: int | None) -> Extent:
    """Measure all that is in reach, or one conversation of it."""
    workload.spend()
    chosen = select(_c.pk, func.sum(_c.head_position + 1).over()).where(_within(reach, by_workspace=True))
    if conversation is not None:
        chosen = chosen.where(_c.pk == conversation)
    rows = connection.execute(chosen.limit(_FEW_CONVERSATIONS + 1)).all()
    listed = [pk for pk, _ in rows] if len(rows) <= _FEW_CONVERSATIONS else None
    return Extent(reach, int(rows[0][1]) if rows else 0, listed)


def holding(connection: Connection, searched: Extent, terms: Sequence[str], limit: int) -> list[Found]:
    """Find the newest messages of all chapters that hold all the terms."""
    workload.spend()
    if searched.conversations == []:
        return []
    # Unlike a join, this leaves the planner one way in: the index of terms, asked once.
    reached = exists().where(_c.pk == _m.conversation, _within(searched.reach, by_workspace=False))
    chosen = select(_m.conversation, *META).where(IN_TRANSCRIPT, reached.is_(true()))
    chosen = search.newest_matches(connection, chosen, terms, searched.conversations).limit(limit)
    return [Found(row[0], MessageMeta(*row[1:])) for row in connection.execute(chosen)]
