"""The form in which each message is sent, and its size in that form."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from app.core.history.chain import MessageMeta
from app.core.planning.given import PlanInput
from app.core.planning.reducers.base import Sent, Shortening
from app.core.planning.state import Piece, TrimState
from app.core.shortening import NOTE_TOKENS
from app.lazy import cached_property

BRIDGE_TOKENS = 8
"""The size of a short made-up message that keeps the roles alternating around a kept piece."""


class Span(NamedTuple):
    """A run of messages that is sent."""

    start: int
    stop: int
    verbatim: bool = False
    """Whether the messages must not be shortened, because their turn is pinned."""
    piece: Piece | None = None
    """Set for one hidden message that a standing item keeps."""


def span_at(spans: Sequence[Span], position: int) -> Span | None:
    """Find the span that holds a position, among spans that are in order."""
    at = bisect_right(spans, position, key=lambda span: span.start)
    return spans[at - 1] if at and position < spans[at - 1].stop else None


class Form(NamedTuple):
    """How a message is changed."""

    sent: Sent
    shortenings: Sequence[Shortening] = ()
    blocks: tuple[str, ...] = ()
    """Only these blocks of standing context are sent."""
    omitted: range | None = None
    """The run of omitted messages that it belongs to. One note replaces the whole run."""

    @property
    def loses_attachments(self) -> bool:
        return bool(self.blocks or self.omitted) or any(each.removes_attachments for each in self.shortenings)


class Forms:
    """Applies one trim's shortenings to messages."""

    def __init__(
        self,
        given: PlanInput,
        shortenings: Sequence[Shortening],
        trim: TrimState,
        spared: Mapping[int, Piece],
    ) -> None:
        """Prepare a trim. `spared` holds, by position, what standing items protect from being shortened."""
        self._history, self._trim, self._spared = given.history, trim, spared
        self._ends = [(each, each.end(trim)) for each in shortenings]
        self._surcharges = given.state.calibration.surcharges

    def of(self, meta: MessageMeta, span: Span) -> Form | None:
        """Tell how a message is changed, or return None if it is sent as it is."""
        if span.verbatim:
            return None
        position, hidden = meta.position, bool(span.piece)
        sent = Sent(meta, self._trim, span.piece or self._spared.get(position), hidden)
        if span.piece and span.piece.blocks:
            return Form(sent, blocks=span.piece.blocks)
        for start, stop in () if hidden else self._trim.omitted:
            if start <= position < stop:
                return Form(sent, omitted=range(start, stop))
        applied: list[Shortening] = []
        for each, end in self._ends:
            # Only the first shortening of each target applies, since it removes all that a later one would.
            is_redundant = applied and applied[-1].target == each.target
            if (hidden or position < end) and not is_redundant and each.applies(sent):
                applied.append(each)
        return Form(sent, applied) if applied else None

    def tokens(self, span: Span) -> int:
        """Estimate a span as it is sent."""
        start, stop = span.start, span.stop
        if span.piece:
            return self._piece_tokens(span, span.piece) + BRIDGE_TOKENS
        if span.verbatim:
            return self._whole_tokens(start, stop) + self._surcharge(start, stop)
        tokens = 0
        for position in self._singles[bisect_left(self._singles, start) : bisect_left(self._singles, stop)]:
            if position >= start:
                meta = self._history[position]
                form = self.of(meta, span)
                tokens += self._range_tokens(start, position) + self._message_tokens(meta, form)
                start = form.omitted.stop if form and form.omitted else position + 1
        return tokens + self._range_tokens(start, stop)

    @cached_property
    def _singles(self) -> list[int]:
        """The positions of the messages that are measured one by one. Running totals measure the rest."""
        listed = [at for each, _ in self._ends for at in each.singles(self._trim)]
        others = [at for at, _ in (*self._trim.omitted, *self._surcharges)]
        return sorted({*self._spared, *listed, *others})

    def _piece_tokens(self, span: Span, piece: Piece) -> int:
        position = piece.position
        if piece.blocks:
            return piece.tokens
        # Using the piece's stored size avoids a query for each standing item. That size is right unless
        # another shortening or a surcharge applies to the message.
        is_shorter = any(position < end and not each.shortens_pieces for each, end in self._ends)
        if not is_shorter and not self._surcharge(position, position + 1):
            return piece.tokens
        meta = self._history[position]
        return self._message_tokens(meta, self.of(meta, span))

    def _message_tokens(self, meta: MessageMeta, form: Form | None) -> int:
        if form and form.omitted:
            return NOTE_TOKENS
        extra = 0 if form and form.loses_attachments else self._surcharge(meta.position, meta.position + 1)
        return (
            meta.tokens + extra - (sum([each.saves(form.sent) for each in form.shortenings]) if form else 0)
        )

    def _range_tokens(self, start: int, stop: int) -> int:
        if start >= stop:
            return 0
        saved = sum([each.saves_in(start, min(stop, end)) for each, end in self._ends if end > start])
        return self._whole_tokens(start, stop) - saved

    def _whole_tokens(self, start: int, stop: int) -> int:
        return self._history[stop - 1].total_tokens - self._history[start - 1].total_tokens

    def _surcharge(self, start: int, stop: int) -> int:
        return sum([tokens for at, tokens in self._surcharges if start <= at < stop])
