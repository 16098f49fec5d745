"""Finding the copies of a conversation: those that hold some of its messages under the same ids."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Select, select

from app.store.tables.history import conversations, messages

_c, _m = conversations.c, messages.c
_theirs = messages.alias().c


def second_replies(keys: Collection[int]) -> Select[Any]:
    """Select the ids of some conversations' replies in turn 2. Unrelated chats often share a first turn."""
    return select(_m.id).where(_m.conversation.in_(keys), _m.turn == 2, _m.role == "assistant")


def holders(connection: Connection, workspace: str, ids: Select[Any] | Collection[str]) -> list[int]:
    """List the keys of a workspace's conversations that hold any of these messages."""
    held = select(_theirs.conversation).where(_theirs.id.in_(ids))
    return list(connection.scalars(select(_c.pk).where(_c.pk.in_(held), _c.workspace + "" == workspace)))


def may_be_copies(user_digest: str, other: str) -> bool:
    """Tell whether two conversations could be one person's. Two people's are no copies, however alike."""
    return user_digest == other or not (user_digest and other)
