"""Which messages a given boundary sends, in what form, and how large they are."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from app.core.cuts import ManualCut
from app.core.history.chain import MessageMeta, Position, Turn
from app.core.planning import cut_points
from app.core.planning.plan import PlanInput, Span
from app.core.planning.state import TrimState


class Shortening(NamedTuple):
    """How a message is shortened."""

    cleared: bool
    arguments: bool
    result_tokens: int | None

    def __repr__(self) -> str:
        """Spell it as the stored digests of signed thinking have it."""
        return f"Form(cleared={self.cleared}, arguments={self.arguments}, result_tokens={self.result_tokens})"


class Layout:
    """Measures the contexts that one history can give."""

    def __init__(self, given: PlanInput) -> None:
        self.given = given
        self._history = given.history

    def after_turn(self, turn: int) -> Position:
        """Give the boundary that hides the turns through this one."""
        return self._history.turn_start(turn + 1)

    def cut_to(self, trim: TrimState, boundary: Position) -> TrimState:
        return replace(trim, cut=Turn(self.given.turn_at(boundary) - 1))

    def boundary_of(self, cut: ManualCut) -> Position:
        """Give a manual cut's boundary. It spares a turn that it hid, if that turn has gone on since."""
        return cut_points.at_or_before(self.given, self.after_turn(cut.anchor.turn))

    def manual_cut_at(self, boundary: Position) -> ManualCut | None:
        return next((cut for cut in reversed(self.given.cuts) if self.boundary_of(cut) == boundary), None)

    def kept(self, boundary: Position, trim: TrimState) -> list[Turn]:
        """List the turns before the boundary that are sent all the same."""
        if not boundary:
            return []
        given, first_sent = self.given, self.given.turn_at(boundary)
        openings = [cut.opening for cut in given.cuts if self.boundary_of(cut) <= boundary]
        if not self.manual_cut_at(boundary):
            openings.append(given.policy.opening)
        turns = {*range(1, min(first_sent, *openings) + 1), *given.pinned, self._history.last.lasting_turn}
        return sorted(Turn(turn) for turn in turns.difference(trim.released) if 0 < turn < first_sent)

    def spans(self, boundary: Position, trim: TrimState) -> Iterator[Span]:
        start_of = self._history.turn_start
        pinned = sorted(set(self.given.pinned).difference(trim.released))
        for turn in self.kept(boundary, trim):
            yield Span(start_of(turn), start_of(turn + 1), turn in pinned)
        start = boundary
        for turn in pinned:
            if start_of(turn) >= boundary:
                yield Span(start, start_of(turn), False)
                start = start_of(turn + 1)
                yield Span(start_of(turn), start, True)
        yield Span(start, len(self._history), False)

    def tokens(self, boundary: Position, trim: TrimState) -> int:
        return sum([self._tokens_in(span, trim) for span in self.spans(boundary, trim)])

    def _tokens_in(self, span: Span, trim: TrimState) -> int:
        history = self._history
        before = history[span.start - 1]
        tokens = history[span.stop - 1].total_tokens - before.total_tokens
        if span.verbatim:
            return tokens
        if trim.outputs > span.start:
            last = history[min(trim.outputs, span.stop) - 1]
            tokens -= last.total_output_tokens - before.total_output_tokens
        if trim.arguments > span.start:
            last = history[min(trim.arguments, span.stop) - 1]
            tokens -= last.total_argument_tokens - before.total_argument_tokens
        for position, stays in trim.middles:
            if max(span.start, trim.outputs) <= position < span.stop:
                tokens -= history[position].output_tokens - stays
        return tokens


def shortening_of(meta: MessageMeta, trim: TrimState) -> Shortening | None:
    """Tell how a message outside a verbatim span is shortened. None: it goes as it is."""
    if meta.output_tokens:
        if meta.position < trim.outputs:
            return Shortening(True, False, None)
        for position, stays in trim.middles:
            if position == meta.position:
                return Shortening(False, False, stays)
    if meta.argument_tokens and meta.position < trim.arguments:
        return Shortening(False, True, None)
    return None
