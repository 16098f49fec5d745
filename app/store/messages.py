"""The tree of messages. A row's id never changes, and its body changes only through a redaction."""

import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import asdict
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Select,
    bindparam,
    case,
    func,
    insert,
    literal,
    literal_column,
    select,
    true,
    update,
)

from app.core.cuts import Summary
from app.core.history.branch import History
from app.core.history.chain import START, Anchor, MessageMeta, Position
from app.core.storage import Cache, Postings
from app.jsontext import Encoded
from app.store import search, summaries
from app.store.conversations import RequestScope
from app.store.db.database import upsert
from app.store.db.statements import fetch, insert_all
from app.store.tables.history import conversations, messages

_m = messages.c
META = [_m[name] for name in MessageMeta.__struct_fields__]
_OWN = _m.conversation == bindparam("conversation")
_MAIN = select(*META).where(_OWN, _m.on_main)
_AT = _MAIN.where(_m.position == bindparam("position"))
_TURN_START = _MAIN.where(_m.turn == bindparam("turn")).order_by(_m.position).limit(1)
_RANGE = (
    _MAIN.add_columns(_m.body)
    .where(_m.position >= bindparam("start"), _m.position < bindparam("stop"))
    .order_by(_m.position)
)
_IDS = select(_m.id).where(_OWN, _m.on_main, _m.position >= bindparam("start")).order_by(_m.position)
_AMONG = _MAIN.add_columns(_m.body).where(_m.position.in_(bindparam("positions", expanding=True)))
WHOLE_ROW = select(*META, _m.body, _m.parent_id, _m.on_main, _m.created_at, _m.chapter)
_BY_ID = WHOLE_ROW.where(_OWN, _m.id == bindparam("id"))
_BETWEEN = WHOLE_ROW.where(_OWN, _m.position >= bindparam("start"), _m.position < bindparam("stop"))
_FIRST_PAGE, _LARGEST_PAGE = 4, 1024
_FEW_MESSAGES = 50
SLICE_ROWS, SLICE_BYTES = 250, 500_000


class MessageRow(NamedTuple):
    """A stored message, on any branch."""

    meta: MessageMeta
    body: bytes
    parent_id: str
    on_main: bool
    created_at: float
    chapter: int
    """The closed chapter that it belongs to, or 0."""


class StoredConversation:
    """The core's `Storage` for one conversation. It reads on demand, and only during its transaction."""

    def __init__(self, connection: Connection, conversation: int, *, marked: bool = True) -> None:
        self._connection = connection
        self._conversation = conversation
        self._marked = marked
        self._metas: dict[int, MessageMeta] = {}
        self._starts: dict[int, Position] = {}

    def meta(self, position: int) -> MessageMeta:
        if position not in self._metas:
            self._metas[position] = MessageMeta(*self._rows(_AT, position=position)[0])
        return self._metas[position]

    def turn_start(self, turn: int) -> Position:
        if turn not in self._starts:
            meta = MessageMeta(*self._rows(_TURN_START, turn=turn)[0])
            self._metas[meta.position], self._starts[turn] = meta, meta.position
        return self._starts[turn]

    def read(self, start: int, stop: int) -> tuple[list[MessageMeta], list[Encoded]]:
        rows = self._rows(_RANGE, start=start, stop=stop)
        return [MessageMeta(*row[:-1]) for row in rows], [row[-1] for row in rows]

    def pick(self, positions: Collection[int]) -> list[tuple[MessageMeta, Encoded]]:
        wanted, rows = list(positions), list[Any]()
        for start in range(0, len(wanted), _LARGEST_PAGE):
            values = {"conversation": self._conversation, "positions": wanted[start : start + _LARGEST_PAGE]}
            rows += self._connection.execute(_AMONG, values).all()
        return [(MessageMeta(*row[:-1]), row[-1]) for row in rows]

    def summaries(self, through: Anchor) -> Iterator[Summary]:
        return summaries.through(self._connection, self._conversation, through) if self._marked else iter(())

    def postings(self, terms: Sequence[str], stop: int, cleared: range) -> dict[str, Postings]:
        return search.postings(self._connection, self._conversation, terms, stop, cleared)

    def _rows(self, query: Executable, **values: Any) -> Sequence[Any]:
        return fetch(self._connection, query, conversation=self._conversation, **values)


def message_row(row: Any) -> MessageRow:
    return MessageRow(MessageMeta(*row[: len(META)]), *row[len(META) :])


def by_id(connection: Connection, conversation: int, message_id: str) -> MessageRow | None:
    rows = fetch(connection, _BY_ID, conversation=conversation, id=message_id)
    return message_row(rows[0]) if rows else None


def history_through(connection: Connection, conversation: int, message_id: str) -> History:
    """Return the branch that ends at a stored message. Only its part off the main branch is read now."""
    row, off_main, page = by_id(connection, conversation, message_id), list[MessageRow](), _FIRST_PAGE
    nearby: dict[str, MessageRow] = {}
    while row and not row.on_main:
        off_main.append(row)
        if row.parent_id not in nearby:
            # Other branches lie at the same positions, so the pages start small and grow.
            span = {"start": row.meta.position - page, "stop": row.meta.position}
            rows = map(message_row, fetch(connection, _BETWEEN, conversation=conversation, **span))
            nearby, page = {each.meta.id: each for each in rows}, min(4 * page, _LARGEST_PAGE)
        row = nearby.get(row.parent_id)
    metas, bodies = [row.meta for row in reversed(off_main)], [row.body for row in reversed(off_main)]
    return History(metas, bodies, row.meta if row else START, StoredConversation(connection, conversation))


def main_ids(
    connection: Connection, conversation: int, start: int, recent: Cache[tuple[int, int], list[str]]
) -> list[str]:
    """Return the main branch's ids from `start` on.

    They are cached in `recent`, because a client that rewrites its history needs them on every request.
    """

    def read(first: int) -> list[str]:
        return [row[0] for row in fetch(connection, _IDS, conversation=conversation, start=first)]

    known = recent.get((conversation, start)) or []
    newer = read(start + len(known) - 1) if known else []
    # An id hashes all the messages before it, so if the last cached id is still valid, they all are.
    ids = recent[conversation, start] = known + newer[1:] if newer and newer[0] == known[-1] else read(start)
    return ids


def shared_length(connection: Connection, conversation: int, head: Anchor, history: History) -> int:
    """Count the messages that the history has in common with the main branch."""
    if history.holds(head):
        return head.position + 1
    main = StoredConversation(connection, conversation)
    positions = range(min(head.position + 1, len(history)))
    return bisect_left(positions, True, key=lambda at: main.meta(at).id != history[at].id)


@cache
def _insert(dialect: str, on_main: bool) -> Executable:
    statement, key = upsert(dialect, messages), ["id", "conversation"]
    if on_main:
        return statement.on_conflict_do_update(index_elements=key, set_={"on_main": true()})  # type: ignore[no-any-return]
    return statement.on_conflict_do_nothing(index_elements=key)  # type: ignore[no-any-return]


def add(
    connection: Connection,
    conversation: int,
    history: History,
    start: int,
    item_id_of: Callable[[Encoded], str | None],
    redacted: Callable[[Encoded], bytes] = bytes,
    *,
    on_main: bool = True,
) -> None:
    """Store a history from `start` on, unindexed. A message that is stored already keeps its row."""
    if len(history) - start > _FEW_MESSAGES:
        # A client that returns to an old branch brings many messages that need not be written again.
        places = range(start, len(history))
        start += bisect_left(places, True, key=lambda at: not by_id(connection, conversation, history[at].id))
        if on_main:
            _update(connection, conversation, history.read(places.start, start)[0], on_main=True)
    (metas, bodies), now = history.read(start, len(history)), time.time()
    rows = (
        {
            **asdict(meta),
            "conversation": conversation,
            "parent_id": parent.id,
            "on_main": on_main,
            "item_id": item_id_of(body),
            "created_at": now,
            "body": redacted(body),
            "terms": "",
        }
        for parent, meta, body in zip([history[start - 1], *metas], metas, bodies, strict=False)
    )
    insert_all(connection, _insert(connection.dialect.name, on_main), rows)


def copy_shared(connection: Connection, source: int, head: Anchor, target: int, history: History) -> int:
    """Copy to `target` the messages that a history shares with the main branch of `source`.

    Returns how many were copied, which is 0 if they share only a few.
    """
    if (
        len(history) <= _FEW_MESSAGES
        or (shared := shared_length(connection, source, head, history)) <= _FEW_MESSAGES
    ):
        return 0
    kept = [*META, _m.parent_id, _m.on_main, _m.item_id, _m.body]
    chosen = select(*kept, literal(target), literal(time.time()), literal_column("''"))
    chosen = chosen.where(_m.conversation == source, _m.on_main, _m.position < shared).order_by(_m.position)
    connection.execute(
        insert(messages).from_select([*kept, _m.conversation, _m.created_at, _m.terms], chosen)
    )
    return shared


def slice_of(*conditions: ColumnElement[bool]) -> Select[Any]:
    """Select the primary keys of as many matching rows as one short write can take."""
    rows = select(_m.pk, func.length(_m.body).label("size")).where(*conditions).limit(SLICE_ROWS).subquery()
    summed = select(
        rows.c.pk, (func.sum(rows.c.size).over(order_by=rows.c.pk) - rows.c.size).label("before")
    ).subquery()
    return select(summed.c.pk).where(summed.c.before < SLICE_BYTES)


def leave_main(connection: Connection, conversation: int, start: int) -> None:
    """Take the messages from position `start` on off the main branch. They stay stored."""
    chosen = update(messages).filter_by(conversation=conversation).where(_m.on_main, _m.position >= start)
    connection.execute(chosen.values(on_main=False))


def close_chapter(connection: Connection, conversation: int, number: int) -> None:
    """Assign the main branch's messages to a closed chapter, except those already in an earlier one."""
    connection.execute(
        update(messages)
        .filter_by(conversation=conversation, chapter=0)
        .where(_m.on_main)
        .values(chapter=number)
    )


def put_in_chapter(
    connection: Connection, conversation: int, metas: Sequence[MessageMeta], number: int
) -> None:
    """Assign consecutive messages to a closed chapter, except those that are already in one."""
    _update(connection, conversation, metas, chapter=case((_m.chapter == 0, number), else_=_m.chapter))


def _update(connection: Connection, conversation: int, metas: Sequence[MessageMeta], **values: Any) -> None:
    """Change the rows of consecutive messages."""
    for start in range(0, len(metas), _LARGEST_PAGE):
        page = metas[start : start + _LARGEST_PAGE]
        # The concatenation makes the database scan the positions once, and not look up each id.
        chosen = (
            _m.position.between(page[0].position, page[-1].position),
            (_m.id + "").in_([it.id for it in page]),
        )
        connection.execute(
            update(messages).filter_by(conversation=conversation).where(*chosen).values(values)
        )


def items(connection: Connection, scope: RequestScope, item_ids: Collection[str]) -> dict[str, bytes]:
    """Read the bodies of the Responses items with these ids."""
    chosen = (
        select(_m.item_id, _m.body)
        .join(conversations, conversations.c.pk == _m.conversation)
        .where(_m.item_id.is_not(None), *scope.conditions())
        .order_by(_m.pk)
    )
    wanted = list(item_ids)
    return {
        item_id: body
        for start in range(0, len(wanted), 1000)
        for item_id, body in connection.execute(chosen.where(_m.item_id.in_(wanted[start : start + 1000])))
    }
