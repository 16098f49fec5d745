"""Answered requests, each anchored to the last message of its reply."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, insert, literal, select, update

from app.core.client import SideKind
from app.core.history.branch import History
from app.core.history.chain import Anchor
from app.core.planning.state import ExchangeStats
from app.store.conversations import RequestScope
from app.store.db.statements import fetch, run
from app.store.tables.history import IN_TRANSCRIPT, conversations, exchanges, in_chapter, messages

_e = exchanges.c
_SELECT = select(_e.pk, _e.message_id, _e.position, _e.turn, _e.outcome, _e.created_at)
_OWN = _SELECT.filter_by(conversation=bindparam("conversation"))
_BETWEEN = _OWN.where(_e.position >= bindparam("start"), _e.position < bindparam("stop"))
_DEEPEST = _BETWEEN.order_by(_e.position.desc(), _e.pk.desc()).limit(bindparam("limit"))
_AT = _OWN.where(_e.position.in_(bindparam("positions", expanding=True))).order_by(_e.pk)
_RESUMED = select(_e.conversation).filter_by(resume_key=bindparam("key")).limit(8)
_INSERT = insert(exchanges).inline()
_STATS = msgspec.json.Decoder(ExchangeStats)


class ExchangeRecord(NamedTuple):
    pk: int
    anchor: Anchor
    encoded: bytes
    created_at: float

    @property
    def stats(self) -> ExchangeStats:
        return decode(self.encoded)


def decode(encoded: bytes) -> ExchangeStats:
    return _STATS.decode(encoded)


def _records(rows: Sequence[Any]) -> list[ExchangeRecord]:
    return [ExchangeRecord(pk, Anchor(*anchor), stats, created_at) for pk, *anchor, stats, created_at in rows]


def add(
    connection: Connection,
    conversation: int,
    anchor: Anchor,
    stats: bytes,
    response_id: str | None,
    now: float,
    side: SideKind | None = None,
    resume_key: str | None = None,
) -> None:
    values = {"message_id": anchor.id, "position": anchor.position, "turn": anchor.turn, "outcome": stats}
    run(
        connection,
        _INSERT,
        {
            **values,
            "conversation": conversation,
            "response_id": response_id,
            "created_at": now,
            "side": side,
            "resume_key": resume_key,
        },
    )


def within(
    connection: Connection, conversation: int, start: int, stop: int, limit: int = 2**31 - 1
) -> list[ExchangeRecord]:
    """Read the exchanges, on any branch, whose replies end in a range of positions.

    They are ordered by position, highest first, and then newest first.
    """
    values = {"conversation": conversation, "start": start, "stop": stop, "limit": limit}
    return _records(fetch(connection, _DEEPEST, **values))


def at(connection: Connection, conversation: int, positions: Sequence[int]) -> list[ExchangeRecord]:
    """Read the exchanges, on any branch, whose replies end at the given positions, oldest first."""
    return _records(connection.execute(_AT, {"conversation": conversation, "positions": positions}).all())


def nearest(connection: Connection, conversation: int, history: History) -> ExchangeRecord | None:
    """Find the last stored exchange whose reply is in the history.

    Most histories differ from the stored ones only near the end, so the first page usually has it.
    """
    stop = len(history)
    while found := within(connection, conversation, 0, stop, 100):
        if held := next((record for record in found if history.holds(record.anchor)), None):
            return held
        stop = min(found[-1].anchor.position + 1, stop - 1)
    return None


def is_side(connection: Connection, conversation: int, reply: Anchor) -> bool:
    chosen = select(_e.pk).filter_by(conversation=conversation, position=reply.position, message_id=reply.id)
    return connection.execute(chosen.where(_e.side.is_not(None)).limit(1)).first() is not None


def make_side(connection: Connection, conversation: int, reply: Anchor) -> None:
    """Turn the exchange that ends at a reply into a side request."""
    place = {"conversation": conversation, "position": reply.position, "message_id": reply.id}
    connection.execute(update(exchanges).filter_by(**place).values(side="other"))


def resumed_by(connection: Connection, key: str) -> set[int]:
    """Find a few of the conversations that once had a resume key."""
    return {row[0] for row in fetch(connection, _RESUMED, key=key)}


def by_response(connection: Connection, scope: RequestScope, response_id: str) -> tuple[int, str] | None:
    """Find the conversation and the message that a Responses id stands for."""
    chosen = (
        select(_e.conversation, _e.message_id)
        .join(conversations, conversations.c.pk == _e.conversation)
        .where(_e.response_id == response_id, *scope.conditions())
    )
    row = connection.execute(chosen.order_by(_e.pk.desc()).limit(1)).first()
    return (row[0], row[1]) if row else None


def copy(connection: Connection, source: int, target: int) -> None:
    """Copy the source's exchanges for the messages that the target also has."""
    columns = [_e.message_id, _e.position, _e.turn, _e.outcome, _e.created_at]
    held = select(messages.c.pk).where(messages.c.id == _e.message_id, messages.c.conversation == target)
    chosen = select(literal(target), *columns).where(_e.conversation == source, held.exists()).order_by(_e.pk)
    connection.execute(_INSERT.from_select([_e.conversation, *columns], chosen))


def page(
    connection: Connection,
    conversation: int,
    closed: int | None,
    start: int | None,
    newest_first: bool,
    limit: int,
) -> list[ExchangeRecord]:
    """Read the newest exchange for each reply in a closed chapter, or else on the main branch."""
    held = select(messages.c.pk).where(
        messages.c.id == _e.message_id, messages.c.conversation == conversation, in_chapter(closed)
    )
    other = exchanges.alias().c
    newer = select(other.pk).where(
        other.conversation == conversation,
        other.position == _e.position,
        other.message_id == _e.message_id,
        other.pk > _e.pk,
    )
    chosen = _SELECT.filter_by(conversation=conversation).where(held.exists(), ~newer.exists())
    if start is not None:
        chosen = chosen.where(_e.position <= start if newest_first else _e.position >= start)
    chosen = chosen.order_by(_e.position.desc() if newest_first else _e.position).limit(limit)
    return _records(connection.execute(chosen).all())


def side_requests(
    connection: Connection, conversation: int, before: int | None, limit: int
) -> list[tuple[SideKind, ExchangeRecord]]:
    """Read the side requests, newest first, except those that were continued and joined the transcript."""
    joined = select(messages.c.pk).where(
        messages.c.id == _e.message_id, messages.c.conversation == conversation, IN_TRANSCRIPT
    )
    chosen = _SELECT.add_columns(_e.side).where(
        _e.conversation == conversation, _e.side.is_not(None), ~joined.exists()
    )
    rows = connection.execute(
        chosen.where(_e.pk < (before or 2**62)).order_by(_e.pk.desc()).limit(limit)
    ).all()
    return list(zip([row.side for row in rows], _records([row[:-1] for row in rows]), strict=True))


class _Hidden(msgspec.Struct):
    """The part of `ExchangeStats` that shows a cut. It is far quicker to decode than the whole."""

    hidden_turns: int = 0
    hidden_steps: int = 0
    shortened_messages: int = 0
    run: str | None = None


def cuts_by_run(connection: Connection, conversation: int) -> Counter[str | None]:
    """Count, by run, the requests that hid or shortened more than the previous one, except side requests."""
    chosen = select(_e.outcome).filter_by(conversation=conversation, side=None).order_by(_e.pk)
    each = map(msgspec.json.Decoder(_Hidden).decode, connection.scalars(chosen))
    return Counter(
        now.run
        for before, now in pairwise([_Hidden(), *each])
        if (now.hidden_turns, now.hidden_steps) > (before.hidden_turns, before.hidden_steps)
        or now.shortened_messages > before.shortened_messages
    )
