"""The tree of messages. A row's message never changes; its branch, chapter and terms may."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import asdict
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    bindparam,
    case,
    func,
    select,
    true,
    tuple_,
    update,
)

from app import workload
from app.core.cuts import Summary
from app.core.history.branch import History
from app.core.history.chain import START, Anchor, MessageMeta, Position
from app.core.storage import Postings
from app.jsontext import Encoded
from app.store import search, summaries
from app.store.db.database import upsert
from app.store.db.statements import fetch, run
from app.store.tables.history import IN_TRANSCRIPT, conversations, messages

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
_AMONG = _MAIN.add_columns(_m.body).where(_m.position.in_(bindparam("positions", expanding=True)))
_NODE = select(*META, _m.body, _m.parent_id, _m.on_main, _m.created_at, _m.chapter)
_JOIN_MAIN = update(messages).where(_m.conversation == bindparam("owner"), _m.id == bindparam("message"))
_BY_ID = _NODE.where(_OWN, _m.id == bindparam("id"))


class MessageRow(NamedTuple):
    """A stored message, on any branch."""

    meta: MessageMeta
    body: bytes
    parent_id: str
    on_main: bool
    created_at: float
    chapter: int
    """The closed chapter that it belongs to, or 0."""


class SearchKeys(NamedTuple):
    """What a message can be found by."""

    terms: str
    item_id: str | None


class StoredConversation:
    """The core's `Storage`: reads a conversation where it is asked, for as long as the transaction lasts."""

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
        workload.spend((stop - start) * workload.READ_ROW)
        rows = self._rows(_RANGE, start=start, stop=stop)
        return [MessageMeta(*row[:-1]) for row in rows], [row[-1] for row in rows]

    def pick(self, positions: Collection[int]) -> list[tuple[MessageMeta, Encoded]]:
        workload.spend(len(positions) * workload.READ_ROW)
        values = {"conversation": self._conversation, "positions": list(positions)[:10_000]}
        rows = self._connection.execute(_AMONG, values).all()
        return [(MessageMeta(*row[:-1]), row[-1]) for row in rows]

    def summaries(self, through: Anchor) -> Iterator[Summary]:
        return summaries.through(self._connection, self._conversation, through) if self._marked else iter(())

    def postings(self, terms: Sequence[str], stop: int, cleared: range) -> dict[str, Postings]:
        return search.postings(self._connection, self._conversation, terms, stop, cleared)

    def _rows(self, query: Executable, **values: Any) -> Sequence[Any]:
        return fetch(self._connection, query, conversation=self._conversation, **values)


def _row(row: Any) -> MessageRow:
    return MessageRow(MessageMeta(*row[: len(META)]), *row[len(META) :])


def by_id(connection: Connection, conversation: int, message_id: str) -> MessageRow | None:
    rows = fetch(connection, _BY_ID, conversation=conversation, id=message_id)
    return _row(rows[0]) if rows else None


def history_through(connection: Connection, conversation: int, message_id: str) -> History:
    """Give the branch that ends at a stored message. Only its part off the main branch is read now."""
    aside: list[MessageRow] = []
    row = by_id(connection, conversation, message_id)
    while row and not row.on_main:
        aside.insert(0, row)
        row = by_id(connection, conversation, row.parent_id)
    metas, bodies = [row.meta for row in aside], [row.body for row in aside]
    return History(metas, bodies, row.meta if row else START, StoredConversation(connection, conversation))


def shared_length(connection: Connection, conversation: int, head: Anchor, history: History) -> int:
    """Count the messages that the history has in common with the main branch."""
    if history.holds(head):
        return head.position + 1
    main = StoredConversation(connection, conversation)
    positions = range(min(head.position + 1, len(history)))
    return bisect_left(positions, True, key=lambda at: main.meta(at).id != history[at].id)


@cache
def _insert(dialect: str, on_main: bool) -> Executable:
    insert, key = upsert(dialect, messages), ["id", "conversation"]
    if on_main:
        return insert.on_conflict_do_update(index_elements=key, set_={"on_main": True})  # type: ignore[no-any-return]
    return insert.on_conflict_do_nothing(index_elements=key)  # type: ignore[no-any-return]


def add(
    connection: Connection,
    conversation: int,
    history: History,
    start: int,
    indexed: Sequence[SearchKeys],
    on_main: bool,
    now: float,
) -> None:
    """Store a message from `start` on for each of `indexed`. Those already stored stay as they are."""
    metas, bodies = history.read(start, start + len(indexed))
    workload.spend(len(bodies) * workload.STORE_ROW + sum(map(len, bodies)) * workload.STORE_BYTE)
    parents = [history[start - 1], *metas]
    rows = [
        {
            **asdict(meta),
            "conversation": conversation,
            "parent_id": parent.id,
            "on_main": on_main,
            "item_id": item_id,
            "created_at": now,
            "body": bytes(body),
            "terms": search.document(conversation, terms),
        }
        for parent, meta, body, (terms, item_id) in zip(parents, metas, bodies, indexed, strict=False)
    ]
    if rows:
        with search.indexing(connection):
            run(connection, _insert(connection.dialect.name, on_main), *rows)


def join_main(connection: Connection, conversation: int, ids: Sequence[str]) -> None:
    workload.spend()
    run(connection, _JOIN_MAIN, *[{"owner": conversation, "message": each, "on_main": True} for each in ids])


def leave_main(connection: Connection, conversation: int, start: int) -> None:
    workload.spend()
    chosen = update(messages).filter_by(conversation=conversation).where(_m.on_main, _m.position >= start)
    connection.execute(chosen.values(on_main=False))


def close_chapter(connection: Connection, conversation: int, number: int) -> None:
    """Make the main branch an earlier chapter. What it repeats of a still earlier one stays that one's."""
    workload.spend()
    connection.execute(
        update(messages)
        .filter_by(conversation=conversation, chapter=0)
        .where(_m.on_main)
        .values(chapter=number)
    )


def put_in_chapter(connection: Connection, conversation: int, ids: Sequence[str], number: int) -> None:
    chosen = update(messages).filter_by(conversation=conversation, chapter=0).values(chapter=number)
    for start in range(0, len(ids), 1000):
        connection.execute(chosen.where(_m.id.in_(ids[start : start + 1000])))


class Listing(NamedTuple):
    """Which of a conversation's messages are listed."""

    current: int
    """The number of the chapter that the main branch is."""
    chapter: int | None
    """None: all of them."""
    query: str | None
    start: tuple[int, int] | None
    """The chapter and position of the first."""
    newest_first: bool


def page(connection: Connection, conversation: int, listing: Listing, limit: int) -> list[MessageRow]:
    workload.spend()
    current, chapter, query, start, newest_first = listing
    chosen, order = _NODE.filter_by(conversation=conversation), list[ColumnElement[Any]]([_m.position])
    if chapter is None:
        order.insert(0, case((_m.chapter > 0, _m.chapter), else_=current))
        chosen = chosen.where(IN_TRANSCRIPT)
    else:
        chosen = chosen.where(_m.on_main if chapter == current else _m.chapter == chapter)
    if start:
        place, first = (tuple_(*order), start) if chapter is None else (order[0], start[1])
        chosen = chosen.where(place <= first if newest_first else place >= first)
    chosen = chosen.order_by(*[column.desc() if newest_first else column for column in order]).limit(limit)
    for condition in search.conditions(connection, query, conversation) if query else [true()]:
        if rows := connection.execute(chosen.where(condition)).all():
            return [_row(row) for row in rows]
    return []


def everything(connection: Connection, conversation: int) -> list[MessageRow]:
    workload.spend()
    chosen = _NODE.filter_by(conversation=conversation).order_by(_m.position, _m.pk)
    return [_row(row) for row in connection.execute(chosen)]


def items(
    connection: Connection, workspace: str, agent: str | None, item_ids: Collection[str]
) -> dict[str, bytes]:
    """Read the bodies of the Responses items with these ids."""
    workload.spend()
    chosen = (
        select(_m.item_id, _m.body)
        .join(conversations, conversations.c.pk == _m.conversation)
        .where(_m.item_id.is_not(None), conversations.c.workspace + "" == workspace)
        .where(conversations.c.agent == func.coalesce(agent, conversations.c.agent))
        .order_by(_m.pk)
    )
    wanted = list(item_ids)
    return {
        item_id: body
        for start in range(0, len(wanted), 1000)
        for item_id, body in connection.execute(chosen.where(_m.item_id.in_(wanted[start : start + 1000])))
    }
