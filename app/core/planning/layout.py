"""Works out which messages are sent for a given boundary, and how large they are."""

import copy
from collections.abc import Sequence

from msgspec.structs import replace

from app.core.clearing import cleared_by
from app.core.cuts import ManualCut
from app.core.history import steps
from app.core.history.chain import Position, Turn
from app.core.history.rewording import Insert
from app.core.planning import cut_points, pieces, standing
from app.core.planning.forms import BRIDGE_TOKENS, Forms, Span, span_at
from app.core.planning.given import PlanInput
from app.core.planning.previous_reply import PreviousReply, previous_reply_in
from app.core.planning.reducers import SHORTENINGS
from app.core.planning.state import ItemKind, Piece, StandingItem, StandingScan, TrimState
from app.core.policy import Policy
from app.core.shortening import NOTE_TOKENS
from app.lazy import cached_property


class _Findings:
    """The inputs that require parsing messages. Most requests need none of them, so they are read lazily."""

    def __init__(self, given: PlanInput) -> None:
        self._given = given
        self.scan = given.state.standing
        self.previous: dict[Turn, PreviousReply | None] = {}
        self.shortenings = [make(given) for make in SHORTENINGS]

    @cached_property
    def items(self) -> Sequence[StandingItem]:
        self.scan = standing.scan(self._given)
        dropped = self._given.history.rewording.dropped
        items = [item for item in self.scan.items if item.position not in dropped]
        tasks = [item for item in items if item.kind == "task"]
        if not tasks or not self._given.cuts:
            return items
        # After *Clear context*, the cleared messages of all tasks except the current one are dropped.
        cleared, history = cleared_by(self._given.cuts, self._given.history), self._given.history
        current_task_turn = history[tasks[-1].pieces[-1].position].turn

        def stays(piece: Piece) -> bool:
            meta = history[piece.position]
            return meta.turn == current_task_turn or not cleared.covers(meta)

        left = [replace(task, pieces=tuple(filter(stays, task.pieces))) for task in tasks]
        return [*(item for item in items if item.kind != "task"), *(task for task in left if task.pieces)]

    @cached_property
    def pins(self) -> list[StandingItem]:
        return [pieces.pinned(self._given, position) for position in sorted(self._given.pinned_messages)]

    @cached_property
    def opening_step(self) -> StandingItem | None:
        return pieces.opening_step(self._given)


class Layout:
    """Lists and measures what one history would send under different boundaries and trims."""

    def __init__(self, given: PlanInput) -> None:
        self.given = given
        self._history = given.history
        self._findings = _Findings(given)
        self._horizon = given.state.last_cut.horizon
        self._tokens: dict[object, int] = {}
        self._forms: dict[object, Forms] = {}
        self._standing: dict[object, tuple[list[StandingItem], dict[int, Piece]]] = {}
        self._arrangements: dict[object, tuple[list[Span], dict[int, list[ItemKind]]]] = {}
        self.by_turns = self.after_turn(_cut_by_turns(given.policy, given.current))
        self.floor = max([self.by_turns, *map(self.boundary_of, given.cuts)])
        """The boundary that `keep_turns` and manual cuts set."""

    def after_cut(self) -> "Layout":
        """Return the layout for a request that cuts, in which superseded standing items are dropped."""
        layout = copy.copy(self)
        layout._horizon = len(self._history)
        return layout

    @property
    def scan(self) -> StandingScan | None:
        """The standing scan to store: the updated one if this request read it, or else the inherited one."""
        return self._findings.scan

    def after_turn(self, turn: int) -> Position:
        """Return the boundary that hides the turns through this one."""
        return self._history.turn_start(turn + 1)

    def boundary_in(self, trim: TrimState) -> Position:
        """Return the boundary that a trim records, regardless of the floor."""
        return max(self.after_turn(trim.cut), trim.step)

    def boundary(self, trim: TrimState) -> Position:
        """Return the deeper of a trim's boundary and the floor."""
        return max(self.floor, self.boundary_in(trim))

    def cut_to(self, trim: TrimState, boundary: Position) -> TrimState:
        """Return the trim with its boundary moved to a position."""
        step = boundary if self.is_inside_turn(boundary) else Position(0)
        return replace(trim, cut=Turn(self.given.turn_at(boundary) - 1), step=step)

    def is_inside_turn(self, boundary: Position) -> bool:
        return boundary > self._history.turn_start(self.given.turn_at(boundary))

    def boundary_of(self, cut: ManualCut) -> Position:
        """Return a manual cut's boundary. A turn that it hid whole is sent if it is current again."""
        if cut.hidden_steps:
            return cut_points.at_or_before(self.given, cut.anchor.position + 1)
        return self.after_turn(min(cut.anchor.turn, self.given.current - 1))

    def manual_cut_at(self, boundary: Position) -> ManualCut | None:
        """Return the newest manual cut that has exactly this boundary, if any."""
        return next((cut for cut in reversed(self.given.cuts) if self.boundary_of(cut) == boundary), None)

    def kept(self, boundary: Position, trim: TrimState) -> list[Turn]:
        """List the turns before the boundary that are still sent whole, such as opening and pinned turns."""
        if not boundary:
            return []
        given, first_sent = self.given, self.given.turn_at(boundary)
        openings = [cut.opening for cut in given.cuts if self.boundary_of(cut) <= boundary]
        if not self.manual_cut_at(boundary):
            openings.append(given.policy.opening)
        turns = {*range(1, min(first_sent, *openings) + 1), *given.pinned, self._compaction_turn}
        return sorted(Turn(turn) for turn in turns.difference(trim.evicted_turns) if 0 < turn < first_sent)

    @cached_property
    def _compaction_turn(self) -> int:
        """The turn that holds a provider's own compaction, or 0.

        It is also 0 if that turn has tool results, which may have made it long.
        """
        turn, end_of = self._history.last.lasting_turn, self._history.turn_end
        return turn if turn and end_of(turn).total_results == end_of(turn - 1).total_results else 0

    def previous_reply(self, trim: TrimState) -> PreviousReply | None:
        """Return the previous reply that a trim keeps. `keep_turns` and manual cuts still hide it."""
        known, turn = self._findings.previous, trim.previous_turn
        if turn not in known:
            known[turn] = previous_reply_in(self.given, turn)
        found = known[turn]
        return found if found and found.reply.position >= self.floor else None

    def standing(self, trim: TrimState) -> list[StandingItem]:
        """List the standing items in force, hidden or not, with pinned messages and the previous reply."""
        return self._items_and_pieces(trim)[0]

    def _items_and_pieces(self, trim: TrimState) -> tuple[list[StandingItem], dict[int, Piece]]:
        if (key := (self._horizon, trim.evicted_items, trim.previous_turn)) not in self._standing:
            found = standing.in_force(self._findings.items, self._horizon)
            items = [*found, *self._findings.pins, *(self.previous_reply(trim) or ())]
            items += filter(None, [self._findings.opening_step])
            if evicted := set(trim.evicted_items):
                items = [item for item in items if item.key not in evicted]
            needed = (piece for item in items for piece in item.pieces if not piece.blocks)
            self._standing[key] = items, pieces.merged(needed)
        return self._standing[key]

    def inserts(self, trim: TrimState) -> dict[str, Insert]:
        """Return, by key, what the client has put among the stored messages."""
        keyed = {f"insert {number}": insert for number, insert in enumerate(self._history.rewording.inserts)}
        evicted = set(trim.evicted_items) if keyed else ()
        return {key: insert for key, insert in keyed.items() if key not in evicted}

    def forms(self, trim: TrimState) -> Forms:
        """Return the object that applies a trim's shortenings to messages."""
        if (key := (trim, self._horizon)) not in self._forms:
            spared = self._items_and_pieces(trim)[1] if trim.shortened_before else {}
            self._forms[key] = Forms(self.given, self._findings.shortenings, trim, spared)
        return self._forms[key]

    def spans(self, boundary: Position, trim: TrimState) -> list[Span]:
        """List what is sent, in order."""
        return self._arranged(boundary, trim)[0]

    def kept_as(self, boundary: Position, trim: TrimState) -> dict[int, list[ItemKind]]:
        """Tell, by position, why each hidden message that is still sent is kept."""
        return self._arranged(boundary, trim)[1]

    def _arranged(self, boundary: Position, trim: TrimState) -> tuple[list[Span], dict[int, list[ItemKind]]]:
        key = boundary, self._horizon, trim.evicted_turns, trim.evicted_items, trim.previous_turn
        if key not in self._arrangements:
            spans, kinds = self._whole_spans(boundary, trim), dict[int, list[ItemKind]]()
            hidden = self._hidden_pieces(boundary, trim, spans) if boundary else []
            for kind, piece in hidden:
                kinds.setdefault(piece.position, []).append(kind)
            for position, piece in pieces.merged(piece for _, piece in hidden).items():
                # A message that is sent anyway keeps what any item needs of it, such as the user's answer.
                spared = None if piece.blocks else self._items_and_pieces(trim)[1].get(position)
                spans.append(Span(position, position + 1, False, pieces.joined(spared, piece)))
            self._arrangements[key] = sorted(spans, key=lambda span: span.start), kinds
        return self._arrangements[key]

    def _whole_spans(self, boundary: Position, trim: TrimState) -> list[Span]:
        """List the kept turns, the lead of a turn that the boundary lies inside, and all after it."""
        if not boundary and not self.given.pinned:
            return [Span(0, len(self._history))]
        start_of, turn = self._history.turn_start, self.given.turn_at(boundary)
        pinned = set(self.given.pinned).difference(trim.evicted_turns)
        spans = [
            Span(start_of(each), start_of(each + 1), each in pinned) for each in self.kept(boundary, trim)
        ]
        if self.is_inside_turn(boundary):
            lead = steps.lead_end(self._history, turn)
            spans.append(Span(start_of(turn), boundary if turn in pinned else lead, turn in pinned))
        start: int = boundary
        for each in sorted(each for each in pinned if each >= turn):
            spans.append(Span(start, max(start, start_of(each))))
            spans.append(Span(spans[-1].stop, start := start_of(each + 1), True))
        return [span for span in (*spans, Span(start, len(self._history))) if span.start < span.stop]

    def _hidden_pieces(
        self, boundary: Position, trim: TrimState, spans: Sequence[Span]
    ) -> list[tuple[ItemKind, Piece]]:
        """List what standing items need of the messages outside the spans, each with its item's kind."""
        turn_start, items = self._history.turn_start(self.given.turn_at(boundary)), self.standing(trim)
        needed = [
            (item.kind, piece) for item in items if _outlasts_cut(item, turn_start) for piece in item.pieces
        ]
        # The APIs refuse a call without its late result and the reverse, so if either is sent, the other is
        # added with its step.
        waiting = {item: (*item.pieces, *item.late_result) for item in items if item.late_result}
        while waiting:
            messages = {piece.position for _, piece in needed if not piece.blocks}
            found = [
                item
                for item, both in waiting.items()
                if any(piece.position in messages or span_at(spans, piece.position) for piece in both)
            ]
            if not found:
                break
            needed += [(item.kind, piece) for item in found for piece in waiting.pop(item)]
        return [(kind, piece) for kind, piece in needed if not span_at(spans, piece.position)]

    def tokens(self, boundary: Position, trim: TrimState) -> int:
        """Estimate the messages that a boundary sends, without the digest and the summary."""
        if (key := (boundary, trim, self._horizon)) not in self._tokens:
            tokens = sum(map(self.forms(trim).tokens, self.spans(boundary, trim))) + self._insert_tokens(trim)
            has_note = boundary and self.is_inside_turn(boundary)
            self._tokens[key] = tokens + (NOTE_TOKENS + BRIDGE_TOKENS if has_note else 0)
        return self._tokens[key]

    def range_tokens(self, trim: TrimState, start: int, stop: int) -> int:
        """Estimate a range of messages as a trim would send it."""
        return self.forms(trim).tokens(Span(start, stop))

    def lasting_tokens(self, trim: TrimState) -> int:
        """Estimate what even the deepest cut between turns would keep: kept turns and standing items."""
        trim = replace(trim, previous_turn=Turn(0))
        boundary = self.after_turn(self.given.current - 1)
        hidden = [span for span in self.spans(boundary, trim) if span.start < boundary]
        items = [item for item in self.standing(trim) if _outlasts_cut(item, boundary)]
        recent = pieces.merged(each for item in items for each in item.pieces if each.position >= boundary)
        tokens = sum(map(self.forms(trim).tokens, hidden)) + self._insert_tokens(trim)
        return tokens + sum([piece.tokens for piece in recent.values()])

    def _insert_tokens(self, trim: TrimState) -> int:
        return sum([insert.tokens for insert in self.inserts(trim).values()])


def _outlasts_cut(item: StandingItem, turn_start: Position) -> bool:
    """Tell whether an item is sent though hidden, given the start of the first turn that is sent."""
    if item.kind == "user_words":
        return item.position >= turn_start
    return item.kind != "report" and not item.late_result


def _cut_by_turns(policy: Policy, current: Turn) -> int:
    """Count the turns that `keep_turns` hides."""
    if not policy.auto_compact or policy.keep_turns is None:
        return 0
    moves = (current - 1 - policy.keep_turns - policy.opening) // policy.step_turns
    return policy.opening + moves * policy.step_turns if moves > 0 else 0


def next_cut_by_turns(policy: Policy, current: Turn) -> int | None:
    """Return the first turn after `current` in which `keep_turns` hides more, or None if it never does."""
    if not policy.auto_compact or policy.keep_turns is None:
        return None
    hidden = _cut_by_turns(policy, current) or policy.opening
    return hidden + policy.step_turns + policy.keep_turns + 1
