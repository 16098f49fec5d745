"""Making a context fit its budget, in steps large enough to leave the prefix alone for a while."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from app.core.history.chain import Position, Turn
from app.core.planning import cut_points
from app.core.planning.budget import Budget
from app.core.planning.layout import Layout
from app.core.planning.state import TrimState
from app.core.shortening import fair_share
from app.core.tokens import Calibration

_SHORTEST_RESULT = 64


@dataclass(frozen=True, slots=True)
class Fitter:
    """Finds the trim that brings a context within its budget."""

    layout: Layout
    budget: Budget
    calibration: Calibration
    floor: Position
    """The boundary that manual cuts and `keep_turns` have set already."""
    summary_size: Callable[[Position], float]
    """The size of the summary that goes with a boundary."""
    summarized: Callable[[Position], Position]
    """The deepest boundary, up to a given one, whose summary is written or under way."""

    def size(self, trim: TrimState) -> float:
        boundary = self._boundary(trim)
        tokens = self.layout.given.overhead + self.layout.tokens(boundary, trim)
        return self.calibration.size(tokens) + self.summary_size(boundary)

    def fit(self, trim: TrimState) -> TrimState:
        budget = self.budget
        whole = replace(trim, released=())
        if trim.released and self.size(self._least(whole)) <= budget.limit:
            trim = whole
        size = self.size(trim)
        if size <= budget.high:
            return trim
        eased = self._ease(whole)
        if size > budget.limit:
            return eased if self.size(eased) <= budget.limit else self._force(eased)
        # Each cut costs the prompt cache, so a small gain waits until it has grown.
        return eased if size - self.size(eased) >= (budget.high - budget.low) / 4 else trim

    def _boundary(self, trim: TrimState) -> Position:
        return max(self.floor, self.layout.after_turn(trim.cut))

    def _ease(self, trim: TrimState) -> TrimState:
        """Take what the policy does not protect: old tool outputs, then old turns."""
        policy, history = self.layout.given.policy, self.layout.given.history
        if policy.keep_tool_results is not None:
            old = history.last.total_results - policy.keep_tool_results
            end = bisect_right(range(len(history)), old, key=lambda at: history[at].total_results)
            trim = self._advance(trim, "outputs", min(end, self._unseen))
        return self._drop_turns(trim, self.layout.given.current - 1 - (policy.keep_turns or 0))

    def _force(self, trim: TrimState) -> TrimState:
        """Let protections give way, the least harmful first, for a request that does not fit at all."""
        layout, limit = self.layout, self.budget.limit
        may_clear = layout.given.policy.keep_tool_results is not None
        least = self._least(trim)
        if self.size(least) > limit:
            trim = replace(trim, released=self._release(least))
        if may_clear:
            trim = self._advance(trim, "outputs", layout.given.history.turn_start(layout.given.current))
        trim = self._drop_turns(trim, layout.given.current - 1)
        if may_clear or self.size(trim) > limit:
            trim = self._advance(trim, "outputs", self._unseen)
        if self.size(trim) > limit:
            trim = self._advance(trim, "arguments", len(layout.given.history))
        return self._drop_middles(trim) if self.size(trim) > limit else trim

    def _least(self, trim: TrimState) -> TrimState:
        """Take everything that can go before an opening or a pinned turn does."""
        return replace(trim, cut=Turn(self.layout.given.current - 1), outputs=self._unseen)

    @property
    def _unseen(self) -> Position:
        """Where the results start that the model has yet to read. They are never cleared."""
        return Position(self.layout.given.history.last.last_reply + 1)

    def _advance(self, trim: TrimState, field: str, end: int) -> TrimState:
        """Move one of the trim's positions just far enough to reach the target, but not past `end`."""
        start = getattr(trim, field)
        if self.size(trim) <= self.budget.low or end <= start:
            return trim
        return self._reach(lambda at: replace(trim, **{field: at}), start, end, self.budget.low)

    def _reach(self, trim_at: Callable[[int], TrimState], start: int, end: int, target: float) -> TrimState:
        steps = bisect_left(range(start, end), True, key=lambda at: self.size(trim_at(at)) <= target)
        return trim_at(start + steps)

    def _drop_turns(self, trim: TrimState, through: int) -> TrimState:
        layout, budget = self.layout, self.budget
        start, end = self._boundary(trim), layout.after_turn(through)
        if end <= start or self.size(trim) <= budget.low:
            return trim

        def cut_at(position: int) -> TrimState:
            return layout.cut_to(trim, cut_points.at_or_before(layout.given, position))

        # A cut for which a summary was prepared beats the exact one, if it is anywhere near.
        prepared = self.summarized(self._boundary(self._reach(cut_at, start, end, budget.low / 2)))
        if prepared > start and self.size(cut_at(prepared)) <= (budget.low + budget.high) / 2:
            return cut_at(prepared)
        return self._reach(cut_at, start, end, budget.low)

    def _release(self, least: TrimState) -> tuple[Turn, ...]:
        """Give up opening turns, then pins, the largest first. A provider's compaction stays."""
        layout, history = self.layout, self.layout.given.history

        def order(turn: Turn) -> tuple[bool, int]:
            tokens = history.turn_end(turn).total_tokens - history.turn_end(turn - 1).total_tokens
            return turn in layout.given.pinned, -tokens

        turns = {*layout.kept(layout.after_turn(least.cut), least), *layout.given.pinned} - {
            history.last.lasting_turn
        }
        ranked = tuple(sorted(turns, key=order))
        enough = bisect_left(
            range(len(ranked)),
            True,
            key=lambda count: self.size(replace(least, released=ranked[:count])) <= self.budget.high,
        )
        return ranked[:enough]

    def _drop_middles(self, trim: TrimState) -> TrimState:
        history, budget = self.layout.given.history, self.budget
        unseen = [history[at] for at in range(self._unseen, len(history))]
        results = {meta.position: meta.output_tokens for meta in unseen if meta.role == "tool"}
        rest = self.size(replace(trim, middles=tuple((at, 0) for at in results)))
        room = max(budget.high - rest, (budget.limit - rest) / 2) / self.calibration.scale
        stays = max(fair_share(list(results.values()), room), _SHORTEST_RESULT)
        return replace(trim, middles=tuple((at, stays) for at, size in results.items() if size > stays))
