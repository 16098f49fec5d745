"""Which messages a given cut sends, in what form, and how large they are."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from app.core.cuts import ManualCut
from app.core.history import Entry, History
from app.core.policy import Policy


class Shape(Struct, frozen=True, omit_defaults=True):
    """What the window has forced so far. It is inherited from request to request, so the prefix holds."""

    cut: int = 0
    """Turns through this one have fallen out."""
    outputs: int = 0
    """Tool outputs before this position are cleared."""
    arguments: int = 0
    """Bulky arguments before this position are shortened."""
    middles: tuple[tuple[int, int], ...] = ()
    """Tool results that lose their middle: the position, and the tokens that stay."""
    released: tuple[int, ...] = ()
    """Opening and pinned turns that had to give way."""
    skipped: int = 0
    """Turns through this one went before their summary was ready."""


class Form(NamedTuple):
    """How a message is shortened."""

    cleared: bool
    arguments: bool
    result_tokens: int | None


class Span(NamedTuple):
    """A run of messages that is sent."""

    start: int
    stop: int
    verbatim: bool


@dataclass(frozen=True, slots=True)
class Layout:
    history: History
    current: int
    """The turn being answered."""
    policy: Policy
    cuts: Sequence[ManualCut]
    pinned: Collection[int]

    def turn_of(self, cut: ManualCut) -> int:
        """The current turn is always sent, even when it goes on from one that the cut hid."""
        return min(cut.anchor.turn, self.current - 1)

    def manual_cut_at(self, boundary: int) -> ManualCut | None:
        return next((cut for cut in reversed(self.cuts) if self.turn_of(cut) == boundary), None)

    def opening(self, boundary: int) -> int:
        """How many opening turns outlive every cut up to this boundary."""
        openings = [cut.opening for cut in self.cuts if self.turn_of(cut) <= boundary]
        if not self.manual_cut_at(boundary):
            openings.append(self.policy.opening)
        return min(boundary, *openings)

    def kept(self, boundary: int, shape: Shape) -> list[int]:
        """The turns through `boundary` that are sent all the same."""
        if not boundary:
            return []
        turns = {*range(1, self.opening(boundary) + 1), *self.pinned, self.history.last.lasting_turn}
        return sorted(turn for turn in turns.difference(shape.released) if 0 < turn <= boundary)

    def spans(self, boundary: int, shape: Shape) -> Iterator[Span]:
        start_of = self.history.turn_start
        pinned = sorted(set(self.pinned).difference(shape.released))
        for turn in self.kept(boundary, shape):
            yield Span(start_of(turn), start_of(turn + 1), turn in pinned)
        start = start_of(boundary + 1)
        for turn in pinned:
            if turn > boundary:
                yield Span(start, start_of(turn), False)
                start = start_of(turn + 1)
                yield Span(start_of(turn), start, True)
        yield Span(start, len(self.history), False)

    def tokens(self, boundary: int, shape: Shape) -> int:
        return sum([self._tokens_in(span, shape) for span in self.spans(boundary, shape)])

    def _tokens_in(self, span: Span, shape: Shape) -> int:
        history = self.history
        before = history[span.start - 1]
        tokens = history[span.stop - 1].total_tokens - before.total_tokens
        if span.verbatim:
            return tokens
        if shape.outputs > span.start:
            last = history[min(shape.outputs, span.stop) - 1]
            tokens -= last.total_output_tokens - before.total_output_tokens
        if shape.arguments > span.start:
            last = history[min(shape.arguments, span.stop) - 1]
            tokens -= last.total_argument_tokens - before.total_argument_tokens
        for position, stays in shape.middles:
            if max(span.start, shape.outputs) <= position < span.stop:
                tokens -= history[position].output_tokens - stays
        return tokens


def form_of(entry: Entry, shape: Shape) -> Form | None:
    """None for a message that goes as it is. Messages in verbatim spans always do."""
    if entry.output_tokens:
        if entry.position < shape.outputs:
            return Form(True, False, None)
        for position, stays in shape.middles:
            if position == entry.position:
                return Form(False, False, stays)
    if entry.argument_tokens and entry.position < shape.arguments:
        return Form(False, True, None)
    return None
