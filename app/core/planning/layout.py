"""Which messages a given boundary sends, and how large they are."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from app.core.cuts import ManualCut
from app.core.history import steps
from app.core.history.chain import MessageMeta, Position, Turn
from app.core.history.rewording import Insert
from app.core.planning import cut_points, landmarks
from app.core.planning.plan import PlanInput, Span
from app.core.planning.state import Landmarks, Piece, Standing, TrimState
from app.core.shortening import NOTE_TOKENS, REF_TOKENS
from app.lazy import cached_property

# A short message that keeps the roles in turn, where a piece meets its neighbour.
_BRIDGE_TOKENS = 8


class Layout:
    """Measures the contexts that one history can give. It looks for standing context only once asked to."""

    def __init__(self, given: PlanInput) -> None:
        self.given = given
        self.horizon = given.state.last_cut.horizon
        self.landmarks = given.state.landmarks
        self._history = given.history
        self._tokens: dict[object, int] = {}

    def after_turn(self, turn: int) -> Position:
        """Give the boundary that hides the turns through this one."""
        return self._history.turn_start(turn + 1)

    def boundary_in(self, trim: TrimState) -> Position:
        return max(self.after_turn(trim.cut), trim.step)

    def cut_to(self, trim: TrimState, boundary: Position) -> TrimState:
        step = boundary if self.is_inside_turn(boundary) else Position(0)
        return replace(trim, cut=Turn(self.given.turn_at(boundary) - 1), step=step)

    def is_inside_turn(self, boundary: Position) -> bool:
        return boundary > self._history.turn_start(self.given.turn_at(boundary))

    def boundary_of(self, cut: ManualCut) -> Position:
        """Give a manual cut's boundary. It spares a turn that it hid whole, if that has gone on since."""
        if cut.hidden_steps:
            return cut_points.at_or_before(self.given, cut.anchor.position + 1)
        return self.after_turn(min(cut.anchor.turn, self.given.current - 1))

    def manual_cut_at(self, boundary: Position) -> ManualCut | None:
        return next((cut for cut in reversed(self.given.cuts) if self.boundary_of(cut) == boundary), None)

    def kept(self, boundary: Position, trim: TrimState) -> list[Turn]:
        """List the turns before the boundary's own that are sent all the same."""
        if not boundary:
            return []
        given, first_sent = self.given, self.given.turn_at(boundary)
        openings = [cut.opening for cut in given.cuts if self.boundary_of(cut) <= boundary]
        if not self.manual_cut_at(boundary):
            openings.append(given.policy.opening)
        turns = {*range(1, min(first_sent, *openings) + 1), *given.pinned, self._compaction_turn}
        return sorted(Turn(turn) for turn in turns.difference(trim.released) if 0 < turn < first_sent)

    @cached_property
    def _compaction_turn(self) -> int:
        """The turn that holds a provider's own compaction, unless tool results may have made it long."""
        turn, end_of = self._history.last.lasting_turn, self._history.turn_end
        return turn if turn and end_of(turn).total_results == end_of(turn - 1).total_results else 0

    @cached_property
    def _scanned(self) -> Landmarks:
        self.landmarks = landmarks.scan(self.given)
        return self.landmarks

    @cached_property
    def pinned_messages(self) -> list[Standing]:
        return [landmarks.pinned(self.given, position) for position in sorted(self.given.pinned_messages)]

    def standing(self, trim: TrimState) -> list[Standing]:
        """List the standing context in force, hidden or not, with the pinned messages."""
        items = [*landmarks.in_force(self._scanned.items, self.horizon), *self.pinned_messages]
        return [item for item in items if item.key not in trim.yielded] if trim.yielded else items

    def inserts(self, trim: TrimState) -> dict[str, Insert]:
        """Give, by key, what the client has put among the stored messages."""
        keyed = {f"insert {number}": insert for number, insert in enumerate(self._history.rewording.inserts)}
        return {key: insert for key, insert in keyed.items() if key not in trim.yielded}

    def spared(self, trim: TrimState) -> dict[int, Piece]:
        """Give, by position, what standing context protects from being shortened."""
        if not (trim.outputs or trim.arguments):
            return {}
        return _merged(piece for item in self.standing(trim) for piece in item.pieces if not piece.blocks)

    def spans(self, boundary: Position, trim: TrimState) -> list[Span]:
        """List what is sent, in order."""
        if not boundary and not self.given.pinned:
            return [Span(0, len(self._history))]
        start_of, turn = self._history.turn_start, self.given.turn_at(boundary)
        pinned = sorted(set(self.given.pinned).difference(trim.released))
        spans = [
            Span(start_of(each), start_of(each + 1), each in pinned) for each in self.kept(boundary, trim)
        ]
        if self.is_inside_turn(boundary):
            lead = steps.lead_end(self._history, turn)
            spans.append(Span(start_of(turn), boundary if turn in pinned else lead, turn in pinned))
        if boundary:
            spans += list(self._pieces(boundary, trim, spans))
            spans.sort(key=lambda span: span.start)
        start: int = boundary
        for each in pinned:
            if each >= turn:
                spans.append(Span(start, max(start, start_of(each))))
                spans.append(Span(spans[-1].stop, start := start_of(each + 1), True))
        return [span for span in (*spans, Span(start, len(self._history))) if span.start < span.stop]

    def _pieces(self, boundary: Position, trim: TrimState, kept: list[Span]) -> Iterator[Span]:
        """Give the hidden messages that are sent as standing context."""

        def is_sent(position: int) -> bool:
            return position >= boundary or any(span.start <= position < span.stop for span in kept)

        def stands(item: Standing) -> bool:
            if item.names == (landmarks.WORDS,):
                return item.pieces[0].position >= self._history.turn_start(self.given.turn_at(boundary))
            return item.answered is None or is_sent(item.answered)

        items = filter(stands, self.standing(trim))
        hidden = _merged(piece for item in items for piece in item.pieces if not is_sent(piece.position))
        return (Span(position, position + 1, False, piece) for position, piece in hidden.items())

    def tokens(self, boundary: Position, trim: TrimState) -> int:
        """Estimate the messages that a boundary sends, but for the digest and the summary."""
        if (key := (boundary, trim, self.horizon)) not in self._tokens:
            self._tokens[key] = self._measure(boundary, trim)
        return self._tokens[key]

    def _measure(self, boundary: Position, trim: TrimState) -> int:
        spared = self.spared(trim)
        tokens = sum([self.tokens_in(span, trim, spared) for span in self.spans(boundary, trim)])
        if self._history.rewording.inserts:
            tokens += sum([insert.tokens for insert in self.inserts(trim).values()])
        return tokens + (NOTE_TOKENS + _BRIDGE_TOKENS if boundary and self.is_inside_turn(boundary) else 0)

    def tokens_in(self, span: Span, trim: TrimState, spared: dict[int, Piece]) -> int:
        start, stop, history = span.start, span.stop, self._history
        stripped = {at: saved for at, saved in trim.stripped if start <= at < stop and not span.verbatim}

        def is_cleared(position: int) -> bool:
            outputs = position < trim.outputs and history[position].output_tokens
            return bool(outputs and not span.verbatim and position not in spared)

        extra = sum(
            tokens
            for at, tokens in self.given.state.calibration.surcharges
            if start <= at < stop and at not in stripped and not is_cleared(at)
        )
        if span.piece:
            return span.piece.tokens + _BRIDGE_TOKENS + (0 if span.piece.blocks else extra)
        if span.verbatim:
            return history[stop - 1].total_tokens - history[start - 1].total_tokens + extra
        for first, end in trim.omitted:
            if start <= first and end <= stop:
                parts = [Span(start, first), Span(end, stop)]
                return NOTE_TOKENS + sum([self.tokens_in(each, trim, spared) for each in parts])
        extra -= sum([saved for at, saved in stripped.items() if not is_cleared(at)])
        return self._shortened_tokens(start, stop, trim, spared) + extra if start < stop else 0

    def _shortened_tokens(self, start: int, stop: int, trim: TrimState, spared: dict[int, Piece]) -> int:
        history = self._history
        before = history[start - 1]
        tokens = history[stop - 1].total_tokens - before.total_tokens
        if trim.outputs > start:
            last = history[min(trim.outputs, stop) - 1]
            refs = REF_TOKENS * (last.total_results - before.total_results)
            tokens -= max(last.total_output_tokens - before.total_output_tokens - refs, 0)
        if trim.arguments > start:
            tokens -= (
                history[min(trim.arguments, stop) - 1].total_argument_tokens - before.total_argument_tokens
            )
        for position, piece in spared.items():
            if start <= position < stop:
                meta = history[position]
                tokens += meta.argument_tokens if position < trim.arguments else 0
                tokens += (
                    max(piece.tokens - meta.tokens + meta.output_tokens, 0) if position < trim.outputs else 0
                )
        for position, stays in trim.middles:
            if start <= position < stop and (
                position >= trim.outputs or _is_whole(spared.get(position), history[position])
            ):
                tokens -= history[position].output_tokens - stays
        return tokens

    def lasting_tokens(self, trim: TrimState) -> int:
        """Estimate what would outlast even the deepest cut between turns: kept turns and standing context."""
        boundary, spared = self.after_turn(self.given.current - 1), self.spared(trim)
        hidden = [span for span in self.spans(boundary, trim) if span.start < boundary]
        recent = [each for item in self.standing(trim) for each in item.pieces if each.position >= boundary]
        tokens = sum([self.tokens_in(span, trim, spared) for span in hidden])
        tokens += sum([insert.tokens for insert in self.inserts(trim).values()])
        return tokens + sum([piece.tokens for piece in _merged(recent).values()])


def _is_whole(piece: Piece | None, meta: MessageMeta) -> bool:
    return piece is not None and piece.tokens == meta.tokens


def _merged(pieces: Iterable[Piece]) -> dict[int, Piece]:
    """Join the pieces that several items need of one message. A message that is sent holds all its blocks."""
    merged: dict[int, Piece] = {}
    for piece in pieces:
        other = merged.setdefault(piece.position, piece)
        if piece.blocks and other.blocks and piece is not other:
            piece = replace(piece, tokens=other.tokens + piece.tokens, blocks=other.blocks + piece.blocks)
        elif piece.blocks or (other.results is None and not other.blocks):
            continue
        elif piece.results and other.results and piece.results != other.results:
            piece = replace(piece, tokens=other.tokens + piece.tokens, results=other.results + piece.results)
        elif other.results and piece.results == ():
            continue
        merged[piece.position] = piece
    return merged
