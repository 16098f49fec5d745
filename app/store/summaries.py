"""Reading and writing the summaries that stand in for hidden turns."""

from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, delete, insert, select, tuple_, update

from app.core.cuts import Cleared, ManualCut, Summary
from app.core.history.chain import Anchor
from app.core.tokens import estimate
from app.store import anchors
from app.store.tables.history import summaries

_ORDER = summaries.c.turn, summaries.c.position, summaries.c.pk
_SUMMARIES = (
    select(summaries)
    .filter_by(conversation=bindparam("conversation"))
    .where(tuple_(*_ORDER) < tuple_(*[bindparam(column.name) for column in _ORDER]))
    .order_by(*[column.desc() for column in _ORDER])
    .limit(bindparam("limit"))
)


def through(connection: Connection, conversation: int, place: Anchor) -> Iterator[Summary]:
    """Yield the summaries, on any branch, that end at or before a message.

    They are ordered by where they end, latest first, and then newest first.
    """
    after, limit = {"turn": place.turn, "position": place.position + 1, "pk": 0}, 2
    while rows := connection.execute(
        _SUMMARIES, {"conversation": conversation, "limit": limit, **after}
    ).all():
        for row in rows:
            turns, steps = (
                (row.cleared_start, row.cleared_stop),
                (row.cleared_steps_start, row.cleared_steps_stop),
            )
            cleared = Cleared(range(*turns), range(*steps))
            yield Summary(
                row.pk, anchors.of(row), cleared, row.compaction, row.text, row.tokens, row.corrected
            )
        after, limit = {column.name: getattr(rows[-1], column.name) for column in _ORDER}, 100


def add(connection: Connection, conversation: int, summary: Summary) -> None:
    values = {
        **anchors.columns(conversation, summary.anchor),
        "cleared_start": summary.cleared.turns.start,
        "cleared_stop": summary.cleared.turns.stop,
        "cleared_steps_start": summary.cleared.steps.start,
        "cleared_steps_stop": summary.cleared.steps.stop,
        "compaction": summary.compaction_id,
        "text": summary.text,
        "tokens": summary.tokens,
        "corrected": summary.corrected,
    }
    connection.execute(insert(summaries), values)
    anchors.note_use(connection, conversation)


def correct(connection: Connection, summary: int, text: str) -> None:
    """Replace a summary's text with a person's correction."""
    connection.execute(
        update(summaries).filter_by(pk=summary).values(text=text, tokens=estimate(text), corrected=True)
    )


def remove(connection: Connection, summary: int) -> None:
    connection.execute(delete(summaries).filter_by(pk=summary))


def remove_for_cut(connection: Connection, conversation: int, cut: int) -> None:
    connection.execute(delete(summaries).filter_by(conversation=conversation, compaction=cut))


def may_be_corrected(connection: Connection, conversation: int, cut: int) -> bool:
    """Tell whether any of the summaries that an undo of a cut would remove may hold a person's correction."""
    chosen = select(summaries.c.pk).filter_by(conversation=conversation, compaction=cut)
    return connection.execute(chosen.where(summaries.c.corrected.is_not(False)).limit(1)).first() is not None


def text_for_cut(connection: Connection, conversation: int, cut: ManualCut) -> str | None:
    chosen = select(summaries.c.text).filter_by(
        conversation=conversation, message_id=cut.anchor.id, compaction=cut.id
    )
    return connection.execute(chosen.order_by(summaries.c.pk.desc()).limit(1)).scalar()
