"""Reading and writing manual cuts, which are stored in the `compactions` table."""

import dataclasses

from sqlalchemy import Connection, bindparam, insert, select, update

from app.core.cuts import CutStatus, ManualCut
from app.store import anchors
from app.store.tables.history import compactions

_ALL = select(compactions).filter_by(conversation=bindparam("conversation")).order_by(compactions.c.pk)
_IN_FORCE = _ALL.where(compactions.c.status.in_(["summarizing", "done"]))
_CUT_COLUMNS = [field.name for field in dataclasses.fields(ManualCut) if field.name not in ("id", "anchor")]


def of(connection: Connection, conversation: int, *, in_force: bool) -> list[ManualCut]:
    """Read the cuts on any branch, oldest first. Those in force have neither failed nor been undone."""
    rows = connection.execute(_IN_FORCE if in_force else _ALL, {"conversation": conversation}).all()
    return [
        ManualCut(row.pk, anchors.of(row), *[getattr(row, name) for name in _CUT_COLUMNS]) for row in rows
    ]


def add(connection: Connection, conversation: int, cut: ManualCut) -> ManualCut:
    values = {name: getattr(cut, name) for name in _CUT_COLUMNS} | anchors.columns(conversation, cut.anchor)
    pk = connection.execute(insert(compactions).returning(compactions.c.pk), values).scalar_one()
    anchors.note_use(connection, conversation)
    return dataclasses.replace(cut, id=pk)


def set_status(connection: Connection, cut: int, status: CutStatus, error: str | None = None) -> None:
    connection.execute(update(compactions).filter_by(pk=cut).values(status=status, error=error))
