"""Replacing whole messages with a note, where no boundary can hide them without hiding too much."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from app.core.history import steps
from app.core.history.chain import Position
from app.core.planning.previous_reply import question_of
from app.core.planning.reducers import long_replies
from app.core.planning.reducers.base import EXHAUST, Goal
from app.core.planning.state import TrimState

if TYPE_CHECKING:
    from app.core.planning.fit import Fit


def omit_oversized(fit: Fit, trim: TrimState) -> TrimState:
    """Replace with notes the older messages that could never fit, so that they cause no cut."""
    given, history = fit.given, fit.given.history
    newest = question_of(given, given.current)
    question = history[newest].tokens if given.current <= history.last.turn else 0
    room = fit.budget.limit - fit.calibration.size(given.overhead + question)
    found = set(_oversized(fit, fit.layout.boundary(trim), newest, room)) if room > 0 else set()
    previous = fit.layout.previous_reply(trim)
    if previous and not found.isdisjoint(reply := [piece.position for piece in previous.reply.pieces]):
        trim, found = long_replies.truncate(fit, trim, EXHAUST), found.difference(reply)
    return replace(trim, omitted=tuple(sorted({*trim.omitted, *((at, Position(at + 1)) for at in found)})))


def omit_earlier_questions(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Omit the earlier of several user messages in a row, except for standing context among them."""
    end, items = question_of(fit.given, fit.given.current), fit.layout.standing(trim)
    needed = [piece for item in items for piece in (*item.pieces, *item.late_result)]
    start = max([fit.turn_start, *(piece.position + 1 for piece in needed if piece.position < end)])
    others = tuple(run for run in trim.omitted if run[0] < start)

    def omitting(stop: Position) -> TrimState:
        return replace(trim, omitted=(*others, (Position(start), stop)))

    # Aiming at the low level leaves room for less valuable content, and for the next messages.
    return goal._replace(target=fit.budget.low).reach(omitting, start + 1, end) if start < end else trim


def _oversized(fit: Fit, start: int, stop: int, room: float) -> Iterator[Position]:
    """Find the messages of plain text that are larger than the room.

    The search runs backwards, and stops once the smaller messages that it has passed would fill the room.
    """
    given, history, room_left = fit.given, fit.given.history, room
    for position in range(stop - 1, start - 1, -1):
        meta = history[position]
        tokens = fit.calibration.scale * (meta.tokens - meta.output_tokens - meta.argument_tokens)
        if tokens <= room:
            room_left -= tokens
        elif position > start or meta.turn >= given.current - 1:
            [(_, message)] = steps.read(history, given.parse, position, position + 1)
            continues_reply = meta.role == "assistant" and history[position - 1].role == "assistant"
            if meta.role != "tool" and not message.has("call") and not continues_reply:
                yield Position(position)
        if room_left <= 0:
            return
