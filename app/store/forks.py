"""Finding the copies of a conversation: those that hold some of its messages under the same ids.

Unrelated chats often share a first exchange, and any examples that an application puts before it. So the
evidence of a copy is a shared *later reply*: a reply that the model gave through Cutline, after the first
turn that was answered through Cutline.
"""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Select, func, select

from app.store.tables.history import conversations, exchanges, messages

_c, _e, _m = conversations.c, exchanges.c, messages.c
_others, _theirs = exchanges.alias().c, messages.alias().c
_FIRST_TURN = select(func.min(_others.turn)).where(_others.conversation == _e.conversation).scalar_subquery()


def first_turn(connection: Connection, conversation: int) -> int | None:
    """Return the first turn of a conversation that was answered through Cutline."""
    turn: int | None = connection.scalar(select(func.min(_e.turn)).filter_by(conversation=conversation))
    return turn


def copies_of(connection: Connection, workspace: str, conversation: int) -> list[int]:
    """List the primary keys of the conversations that hold a later reply of this one, including itself."""
    first = first_turn(connection, conversation)
    replies = select(_e.message_id).filter_by(conversation=conversation, turn=(first or 0) + 1)
    return holders(connection, workspace, replies) if first else []


def originals_of(connection: Connection, workspace: str, conversation: int) -> list[int]:
    """List the primary keys of the conversations that this one was copied from.

    This takes the last reply that the conversation already held when it first came to Cutline, and finds the
    conversations in which that is a later reply.
    """
    given = select(_m.id, _m.position).filter_by(conversation=conversation, role="assistant")
    if first := first_turn(connection, conversation):
        given = given.where(_m.turn < first)
    if not (last := connection.execute(given.order_by(_m.position.desc()).limit(1)).first()):
        return []
    held = select(_theirs.conversation).where(_theirs.id == last.id)
    chosen = (
        select(_e.conversation)
        .join(conversations)
        .where(_c.workspace + "" == workspace, _e.conversation.in_(held))
    )
    chosen = chosen.where(_e.position == last.position, _e.message_id == last.id, _e.turn > _FIRST_TURN)
    return list(connection.scalars(chosen.distinct()))


def holders(connection: Connection, workspace: str, ids: Select[Any] | Collection[str]) -> list[int]:
    """List the primary keys of a workspace's conversations that hold any of these messages."""
    held = select(_theirs.conversation).where(_theirs.id.in_(ids))
    return list(connection.scalars(select(_c.pk).where(_c.pk.in_(held), _c.workspace + "" == workspace)))


def may_be_one_person(user: str | None, other: str | None) -> bool:
    """Tell whether two users may be the same person: they are equal, or one is unknown."""
    return user == other or not (user and other)
