"""What hangs on a conversation's messages: manual cuts, summaries and pins."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, tuple_, update

from app.core.cuts import CutStatus, ManualCut, Summary
from app.core.history import Anchor
from app.core.tokens import estimate
from app.store import conversations
from app.store.database import upsert
from app.store.tables import compactions, pins, summaries

_OWNER: dict[str, Any] = {"conversation": bindparam("conversation")}
_CUTS = select(compactions).filter_by(**_OWNER).order_by(compactions.c.pk)
_STANDING = _CUTS.where(compactions.c.status.in_(["summarizing", "done"]))
_PINS = select(pins.c.message_id, pins.c.position, pins.c.turn).filter_by(**_OWNER)
_SUMMARIES = (
    select(summaries)
    .filter_by(**_OWNER)
    .where(tuple_(summaries.c.turn, summaries.c.pk) < tuple_(bindparam("turn"), bindparam("pk")))
    .order_by(summaries.c.turn.desc(), summaries.c.pk.desc())
    .limit(bindparam("limit"))
)


def _anchored(conversation: int, anchor: Anchor) -> dict[str, Any]:
    return {
        "conversation": conversation,
        "message_id": anchor.id,
        "position": anchor.position,
        "turn": anchor.turn,
    }


def _anchor(row: Any) -> Anchor:
    return Anchor(row.message_id, row.position, row.turn)


_CUT_COLUMNS = [field.name for field in dataclasses.fields(ManualCut) if field.name not in ("id", "anchor")]


def cuts(connection: Connection, conversation: int, *, standing: bool) -> list[ManualCut]:
    """Oldest first, on any branch."""
    rows = connection.execute(_STANDING if standing else _CUTS, {"conversation": conversation}).all()
    return [ManualCut(row.pk, _anchor(row), *[getattr(row, name) for name in _CUT_COLUMNS]) for row in rows]


def add_cut(connection: Connection, conversation: int, cut: ManualCut) -> ManualCut:
    values = {name: getattr(cut, name) for name in _CUT_COLUMNS} | _anchored(conversation, cut.anchor)
    pk = connection.execute(insert(compactions).returning(compactions.c.pk), values).scalar_one()
    conversations.change(connection, conversation, marked=True)
    return dataclasses.replace(cut, id=pk)


def set_status(connection: Connection, cut: int, status: CutStatus, error: str | None = None) -> None:
    connection.execute(update(compactions).filter_by(pk=cut).values(status=status, error=error))


def summaries_within(connection: Connection, conversation: int, turn: int) -> Iterator[Summary]:
    """Those on any branch that end at or before a turn: the deepest, then the newest, first."""
    after, limit = {"turn": turn + 1, "pk": 0}, 2
    while rows := connection.execute(
        _SUMMARIES, {"conversation": conversation, "limit": limit, **after}
    ).all():
        for row in rows:
            cleared = range(row.cleared_start, row.cleared_stop)
            yield Summary(row.pk, _anchor(row), cleared, row.compaction, row.text, row.tokens)
        after, limit = {"turn": rows[-1].turn, "pk": rows[-1].pk}, 100


def add_summary(connection: Connection, conversation: int, summary: Summary) -> None:
    values = {
        **_anchored(conversation, summary.anchor),
        "cleared_start": summary.cleared.start,
        "cleared_stop": summary.cleared.stop,
        "compaction": summary.compaction_id,
        "text": summary.text,
        "tokens": summary.tokens,
    }
    connection.execute(insert(summaries), values)
    conversations.change(connection, conversation, marked=True)


def correct_summary(connection: Connection, summary: int, text: str) -> None:
    connection.execute(update(summaries).filter_by(pk=summary).values(text=text, tokens=estimate(text)))


def remove_summary(connection: Connection, summary: int) -> None:
    connection.execute(delete(summaries).filter_by(pk=summary))


def remove_summaries_of(connection: Connection, conversation: int, cut: int) -> None:
    connection.execute(delete(summaries).filter_by(conversation=conversation, compaction=cut))


def summary_text_of(connection: Connection, conversation: int, cut: ManualCut) -> str | None:
    chosen = select(summaries.c.text).filter_by(
        conversation=conversation, turn=cut.anchor.turn, compaction=cut.id
    )
    return connection.execute(chosen.order_by(summaries.c.pk.desc()).limit(1)).scalar()


def pinned(connection: Connection, conversation: int) -> list[Anchor]:
    return [Anchor(*row) for row in connection.execute(_PINS, {"conversation": conversation}).all()]


def add_pin(connection: Connection, conversation: int, anchor: Anchor) -> None:
    statement = upsert(connection.dialect.name, pins).on_conflict_do_nothing()
    connection.execute(statement, _anchored(conversation, anchor))
    conversations.change(connection, conversation, marked=True)


def remove_pin(connection: Connection, conversation: int, message_id: str) -> None:
    connection.execute(delete(pins).filter_by(conversation=conversation, message_id=message_id))


def move(connection: Connection, conversation: int, moves: Mapping[str, Anchor]) -> None:
    """Hang the marks of some messages on others that have taken their place."""
    for old, new in moves.items():
        for table in (compactions, summaries):
            chosen = update(table).filter_by(conversation=conversation, turn=new.turn, message_id=old)
            connection.execute(chosen.values(message_id=new.id, position=new.position))
    for pin in pinned(connection, conversation):
        if pin.id in moves:
            remove_pin(connection, conversation, pin.id)
            add_pin(connection, conversation, moves[pin.id])
