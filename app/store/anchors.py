"""Anchors: the columns that tie a cut, a summary or a pin to a message."""

from typing import Any

from sqlalchemy import Connection

from app.core.history.chain import Anchor
from app.store import conversations


def columns(conversation: int, anchor: Anchor) -> dict[str, Any]:
    return {
        "conversation": conversation,
        "message_id": anchor.id,
        "position": anchor.position,
        "turn": anchor.turn,
    }


def of(row: Any) -> Anchor:
    return Anchor(row.message_id, row.position, row.turn)


def note_use(connection: Connection, conversation: int) -> None:
    """Record that a conversation has a cut, summary or pin, so that its requests query those tables."""
    conversations.change(connection, conversation, marked=True)
