"""What cuts, summaries and pins have in common: each is tied to a message."""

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
    """Record that a conversation has such a row, so that its requests look for them."""
    conversations.change(connection, conversation, marked=True)
