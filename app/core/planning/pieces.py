"""Builds pieces, which record what a standing item keeps of each message.

The APIs refuse a call without its result, so an item that keeps either has pieces for the whole step.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from app.core.history import steps
from app.core.history.calls import Call
from app.core.history.chain import Position
from app.core.history.steps import Read
from app.core.planning import cut_points
from app.core.planning.given import PlanInput
from app.core.planning.state import Excerpt, Piece, StandingItem
from app.core.shortening import CLEARED_TOKENS, REF_TOKENS
from app.core.tokens import estimate

_FORMS = ("blocks", "shortened", "whole")


def shortened(message: Read) -> Piece:
    """Return the piece for a message with its outputs cleared and its arguments shortened."""
    meta = message.meta
    outputs = [part for part in message.message.parts if part.kind in ("result", "media")]
    saved = sum([_saved_by_clearing(part.tokens) for part in outputs]) if meta.output_tokens else 0
    return Piece(meta.position, meta.tokens - saved - meta.argument_tokens, "shortened")


def of_step(step: Sequence[Read], *, whole_reply: bool = True) -> tuple[Piece, ...]:
    """Return the pieces for a step with its outputs cleared. `whole_reply` keeps its arguments whole."""
    return tuple(
        Piece(each.meta.position, each.meta.tokens)
        if each.meta.role == "assistant" and whole_reply
        else shortened(each)
        for each in step
        if each.meta.role in ("assistant", "tool")
    )


def of_call(step: Sequence[Read], call: Call, *, whole_call: bool = True) -> tuple[Piece, ...]:
    """Return the pieces for a step in which only one call keeps its output.

    With `whole_call`, that call also keeps its arguments.
    """
    found = of_step(step, whole_reply=False)
    if whole_call:
        found = _with_excerpt(found, call.position, Excerpt(call.number, 0, None, call.part.argument_tokens))
    tokens = _saved_by_clearing(call.result.tokens) if call.result else 0
    return _with_excerpt(found, call.result_position, Excerpt(call.result_number, 0, None, tokens))


def of_notice(step: Sequence[Read], call: Call, place: range) -> tuple[Piece, ...]:
    """Return the pieces for a step whose outputs are cleared, except for one notice.

    The notice stays inside the result, so a file that imitates one gains no more trust than it had.
    """
    assert call.result
    tokens = estimate(call.result.text[place.start : place.stop]) + 1
    excerpt = Excerpt(call.result_number, place.start, place.stop, tokens)
    return _with_excerpt(of_step(step, whole_reply=False), call.result_position, excerpt)


def step_at(given: PlanInput, position: Position) -> list[Read]:
    """Read the step that a message belongs to. A late result in a lead is a step by itself."""
    history = given.history
    turn = history[position].turn
    start = max(cut_points.at_or_before(given, position), steps.lead_end(history, turn))
    stop, end = position + 1, history.turn_start(turn + 1)
    if position < start:
        return list(steps.read(history, given.parse, position, stop))
    while stop < end and not (history[stop].role == "assistant" and history[stop - 1].role != "assistant"):
        stop += 1
    groups = steps.grouped(steps.read(history, given.parse, start, stop))
    return next(group for group in groups if group[-1].meta.position >= position)


def pinned(given: PlanInput, position: Position) -> StandingItem:
    """Return the standing item for a pinned message. A reply or a result brings the rest of its step."""
    meta, name = given.history[position], (f"pin {position}",)
    whole = Piece(position, meta.tokens)
    if meta.role != "tool" and (meta.role != "assistant" or meta.speaker is None):
        return StandingItem("pin", name, (whole,))
    step = of_step(step_at(given, position))
    return StandingItem("pin", name, tuple(whole if each.position == position else each for each in step))


def opening_step(given: PlanInput) -> StandingItem | None:
    """Return the current turn's first step, if the model would stop thinking without it."""
    history = given.history
    if not given.opens_with_thinking or given.current != history.last.turn:
        return None
    if (first := steps.lead_end(history, given.current)) == len(history):
        return None
    step = step_at(given, first)
    if not step[0].message.has("reasoning"):
        return None
    return StandingItem("working_state", ("opening step",), of_step(step, whole_reply=False))


def merged(pieces: Iterable[Piece]) -> dict[int, Piece]:
    """Combine pieces into one for each position, since several items may need the same message."""
    found: dict[int, Piece] = {}
    for piece in pieces:
        found[piece.position] = joined(found.get(piece.position), piece)
    return found


def joined(first: Piece | None, second: Piece) -> Piece:
    """Combine two pieces of the same message into one that keeps everything that either keeps."""
    if not first:
        return second
    if first.form != second.form or first.form == "whole":
        return max(first, second, key=lambda piece: _FORMS.index(piece.form))
    if first.form == "blocks":
        return replace(
            first, base_tokens=first.base_tokens + second.base_tokens, blocks=first.blocks + second.blocks
        )
    excerpts = {*first.excerpts, *second.excerpts}
    whole = {each.number for each in excerpts if each.stop is None}
    needed = [each for each in excerpts if each.stop is None or each.number not in whole]
    return replace(first, excerpts=tuple(sorted(needed, key=lambda each: (each.number, each.start))))


def _with_excerpt(step: Sequence[Piece], position: int, excerpt: Excerpt) -> tuple[Piece, ...]:
    return tuple(
        replace(piece, excerpts=(excerpt,)) if piece.position == position else piece for piece in step
    )


def _saved_by_clearing(tokens: int) -> int:
    return max(tokens - CLEARED_TOKENS - REF_TOKENS, 0)
