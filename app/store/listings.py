"""Listing a conversation's messages for readers: a page of them, the whole tree, and its long turns."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, case, func, select, true, tuple_

from app.store import search
from app.store.messages import WHOLE_ROW, MessageRow, message_row
from app.store.tables.history import IN_TRANSCRIPT, in_chapter, messages

_m = messages.c


class Listing(NamedTuple):
    """Which of a conversation's messages are listed."""

    current: int
    """The number of the current chapter, which is the main branch."""
    chapter: int | None
    """The chapter to list, or None for all chapters."""
    query: str | None
    start: tuple[int, int] | None
    """The chapter and position of the first message to list."""
    newest_first: bool


def page(connection: Connection, conversation: int, listing: Listing, limit: int) -> list[MessageRow]:
    current, chapter, query, start, newest_first = listing
    chosen, order = WHOLE_ROW.filter_by(conversation=conversation), list[ColumnElement[Any]]([_m.position])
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
            return [message_row(row) for row in rows]
    return []


class Link(NamedTuple):
    """A message's place in the tree."""

    pk: int
    id: str
    parent_id: str
    on_main: bool
    chapter: int
    size: int


def tree(connection: Connection, conversation: int) -> list[Link]:
    """List the messages of every branch without their bodies, parents first."""
    chosen = select(*[_m[name] for name in Link._fields[:-1]], func.length(_m.body))
    chosen = chosen.filter_by(conversation=conversation).order_by(_m.position, _m.pk)
    return [Link._make(row) for row in connection.execute(chosen)]


def bodies_by_key(connection: Connection, conversation: int, keys: Sequence[int]) -> dict[int, bytes]:
    chosen = select(_m.pk, _m.body).where(_m.pk.in_(keys), _m.conversation + 0 == conversation)
    return {row.pk: row.body for row in connection.execute(chosen)}


class Outline(NamedTuple):
    turn: int
    position: int
    role: str
    speaker: str | None


def long_turns(conversation: int, fewest_messages: int) -> Select[Any]:
    """Select the turns that may have at least this many messages.

    The count includes every branch, so it can be too high, but it needs only the index.
    """
    indexed = messages.alias().c
    chosen = select(indexed.turn).where(indexed.conversation == conversation).group_by(indexed.turn)
    return chosen.having(func.count() >= fewest_messages)


def outline(
    connection: Connection, conversation: int, closed: int | None, turns: Select[Any] | Collection[int]
) -> list[Outline]:
    """List, in order, the messages of some turns of a closed chapter, or else of the main branch."""
    chosen = select(*[_m[name] for name in Outline._fields]).filter_by(conversation=conversation)
    chosen = chosen.where(in_chapter(closed), _m.turn.in_(turns)).order_by(_m.turn, _m.position)
    return [Outline(*row) for row in connection.execute(chosen)]
