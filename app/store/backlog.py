"""The messages that are stored and not yet indexed. A row is a run of positions, on any branch."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, Text, bindparam, cast, delete, func, insert, select, update

from app import workload
from app.core.history.message import Api
from app.store import search
from app.store.db.statements import fetch, run
from app.store.tables.history import backlog, conversations, messages

_b, _c, _m = backlog.c, conversations.c, messages.c
_FIRST = select(func.min(_b.start)).filter_by(conversation=bindparam("conversation"))
_SET_TERMS = update(messages).where(_m.pk == bindparam("message"))


class Waiting(NamedTuple):
    conversation: int
    api: Api
    start: int
    stop: int


def add(connection: Connection, conversation: int, start: int, stop: int) -> None:
    row = {"conversation": conversation, "start": start}
    longest = connection.execute(delete(backlog).filter_by(**row).returning(_b.stop)).scalar()
    connection.execute(insert(backlog), {**row, "stop": max(stop, longest or 0)})


def first_position(connection: Connection, conversation: int) -> int | None:
    """Give the position from which a conversation's index may be incomplete."""
    position: int | None = fetch(connection, _FIRST, conversation=conversation)[0][0]
    return position


def next_run(connection: Connection, workspace: str | None) -> Waiting | None:
    """Find a run that waits, in one workspace or in any. A draft's waits until the draft is real."""
    within = _c.workspace + "" != "" if workspace is None else _c.workspace + "" == workspace
    chosen = (
        select(_b.conversation, _c.api, _b.start, _b.stop).join_from(backlog, conversations).where(within)
    )
    row = connection.execute(chosen.order_by(_b.conversation, _b.start).limit(1)).first()
    return Waiting(*row) if row else None


def bodies(connection: Connection, conversation: int, start: int, stop: int) -> dict[int, bytes]:
    """Read, by row, the messages in a range that have no terms."""
    workload.spend()
    chosen = (
        select(_m.pk, _m.body)
        .filter_by(conversation=conversation)
        .where(_m.position >= start, _m.position < stop)
    )
    bare = func.length(cast(_m.terms, Text)) <= len(search.document(conversation, "")) + len("''")
    return {row.pk: row.body for row in connection.execute(chosen.where(bare))}


def settle(connection: Connection, waiting: Waiting, through: int, terms: Mapping[int, str]) -> None:
    """Give the start of a run its terms, unless another process has done so. The conversation is locked."""
    workload.spend()
    conversation, _, start, stop = waiting
    if not connection.execute(
        delete(backlog).filter_by(conversation=conversation, start=start, stop=stop)
    ).rowcount:
        return
    if through < stop:
        add(connection, conversation, through, stop)
    rows = [{"message": pk, "terms": search.document(conversation, each)} for pk, each in terms.items()]
    if rows:
        with search.reindexing(connection, list(terms)):
            run(connection, _SET_TERMS, *rows)
