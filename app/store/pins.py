"""Reading and writing the pins that keep a message or a turn in the context."""

from sqlalchemy import Connection, bindparam, delete, select

from app.core.cuts import Pin
from app.core.history.chain import Anchor
from app.store import anchors
from app.store.db.database import upsert
from app.store.tables.history import pins

_PINS = select(pins.c.message_id, pins.c.position, pins.c.turn, pins.c.scope).filter_by(
    conversation=bindparam("conversation")
)


def of(connection: Connection, conversation: int) -> list[Pin]:
    return [
        Pin(Anchor(*row[:3]), row.scope)
        for row in connection.execute(_PINS, {"conversation": conversation}).all()
    ]


def add(connection: Connection, conversation: int, pin: Pin) -> None:
    key, scope = ["conversation", "message_id"], {"scope": pin.scope}
    statement = upsert(connection.dialect.name, pins).on_conflict_do_update(index_elements=key, set_=scope)
    connection.execute(statement, anchors.columns(conversation, pin.anchor) | scope)
    anchors.note_use(connection, conversation)


def remove(connection: Connection, conversation: int, message_id: str) -> None:
    connection.execute(delete(pins).filter_by(conversation=conversation, message_id=message_id))
