"""Summaries."""

from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, delete, insert, select, tuple_, update

from app.core.cuts import ManualCut, Summary
from app.core.tokens import estimate
from app.store import anchors
from app.store.tables.history import summaries

_SUMMARIES = (
    select(summaries)
    .filter_by(conversation=bindparam("conversation"))
    .where(tuple_(summaries.c.turn, summaries.c.pk) < tuple_(bindparam("turn"), bindparam("pk")))
    .order_by(summaries.c.turn.desc(), summaries.c.pk.desc())
    .limit(bindparam("limit"))
)


def through(connection: Connection, conversation: int, turn: int) -> Iterator[Summary]:
    """Read those on any branch that end at or before a turn: the deepest, then the newest, first."""
    after, limit = {"turn": turn + 1, "pk": 0}, 2
    while rows := connection.execute(
        _SUMMARIES, {"conversation": conversation, "limit": limit, **after}
    ).all():
        for row in rows:
            cleared = range(row.cleared_start, row.cleared_stop)
            yield Summary(row.pk, anchors.of(row), cleared, row.compaction, row.text, row.tokens)
        after, limit = {"turn": rows[-1].turn, "pk": rows[-1].pk}, 100


def add(connection: Connection, conversation: int, summary: Summary) -> None:
    values = {
        **anchors.columns(conversation, summary.anchor),
        "cleared_start": summary.cleared.start,
        "cleared_stop": summary.cleared.stop,
        "compaction": summary.compaction_id,
        "text": summary.text,
        "tokens": summary.tokens,
    }
    connection.execute(insert(summaries), values)
    anchors.note_use(connection, conversation)


def correct(connection: Connection, summary: int, text: str) -> None:
    connection.execute(update(summaries).filter_by(pk=summary).values(text=text, tokens=estimate(text)))


def remove(connection: Connection, summary: int) -> None:
    connection.execute(delete(summaries).filter_by(pk=summary))


def remove_for_cut(connection: Connection, conversation: int, cut: int) -> None:
    connection.execute(delete(summaries).filter_by(conversation=conversation, compaction=cut))


def text_for_cut(connection: Connection, conversation: int, cut: ManualCut) -> str | None:
    chosen = select(summaries.c.text).filter_by(
        conversation=conversation, turn=cut.anchor.turn, compaction=cut.id
    )
    return connection.execute(chosen.order_by(summaries.c.pk.desc()).limit(1)).scalar()
