"""Pins."""

from sqlalchemy import Connection, bindparam, delete, select

from app.core.history.chain import Anchor
from app.core.history.rewording import Reanchored
from app.store import anchors
from app.store.db.database import upsert
from app.store.tables.history import pins

_PINS = select(pins.c.message_id, pins.c.position, pins.c.turn).filter_by(
    conversation=bindparam("conversation")
)


def of(connection: Connection, conversation: int) -> list[Anchor]:
    return [Anchor(*row) for row in connection.execute(_PINS, {"conversation": conversation}).all()]


def add(connection: Connection, conversation: int, anchor: Anchor) -> None:
    statement = upsert(connection.dialect.name, pins).on_conflict_do_nothing()
    connection.execute(statement, anchors.columns(conversation, anchor))
    anchors.note_use(connection, conversation)


def remove(connection: Connection, conversation: int, message_id: str) -> None:
    connection.execute(delete(pins).filter_by(conversation=conversation, message_id=message_id))


def move(connection: Connection, conversation: int, reanchored: Reanchored) -> None:
    """Hang the pins of some messages on others that have taken their place."""
    for pin in of(connection, conversation):
        if pin.id in reanchored:
            remove(connection, conversation, pin.id)
            add(connection, conversation, reanchored[pin.id])
