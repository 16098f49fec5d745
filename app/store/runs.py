"""The outline of long turns, read without their messages' bodies."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from app import workload
from app.store.tables.history import messages


class Outline(NamedTuple):
    turn: int
    position: int
    role: str


def roles_in_long_turns(connection: Connection, conversation: int, fewest_messages: int) -> list[Outline]:
    """Read, in order, the main branch's messages in each turn that may have so many."""
    workload.spend()
    m, indexed = messages.c, messages.alias().c
    # Counting every branch lets the index alone rule out the short turns.
    long = select(indexed.turn).where(indexed.conversation == conversation).group_by(indexed.turn)
    chosen = select(m.turn, m.position, m.role).where(
        m.conversation == conversation, m.on_main, m.turn.in_(long.having(func.count() >= fewest_messages))
    )
    return [Outline(*row) for row in connection.execute(chosen.order_by(m.turn, m.position))]
