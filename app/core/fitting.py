"""Making a context fit its budget, in steps large enough to leave the prefix alone for a while."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from app.core.budget import Budget
from app.core.layout import Layout, Shape
from app.core.shortening import fair_share
from app.core.tokens import Calibration

_SHORTEST_RESULT = 64


@dataclass(frozen=True, slots=True)
class Fitter:
    layout: Layout
    budget: Budget
    calibration: Calibration
    overhead: int
    """The estimate for instructions and tool definitions."""
    floor: int
    """The turns that manual cuts and `keep_turns` already hide."""
    summary_size: Callable[[int], float]
    """The size of the summary that goes with a boundary."""
    summarized: Callable[[int], int]
    """The deepest turn, up to a given one, whose summary is written or under way."""

    def size(self, shape: Shape, boundary: int | None = None) -> float:
        if boundary is None:
            boundary = max(self.floor, shape.cut)
        tokens = self.overhead + self.layout.tokens(boundary, shape)
        return self.calibration.size(tokens) + self.summary_size(boundary)

    def fit(self, shape: Shape) -> Shape:
        budget = self.budget
        whole = replace(shape, released=())
        if shape.released and self.size(self._least(whole)) <= budget.limit:
            shape = whole
        size = self.size(shape)
        if size <= budget.high:
            return shape
        eased = self._ease(whole)
        if size > budget.limit:
            return eased if self.size(eased) <= budget.limit else self._force(eased)
        # Each cut costs the prompt cache, so a small gain waits until it has grown.
        return eased if size - self.size(eased) >= (budget.high - budget.low) / 4 else shape

    def _ease(self, shape: Shape) -> Shape:
        """Take what the policy does not protect: old tool outputs, then old turns."""
        policy, history = self.layout.policy, self.layout.history
        if policy.keep_tool_results is not None:
            old = history.last.total_results - policy.keep_tool_results
            end = bisect_right(range(len(history)), old, key=lambda at: history[at].total_results)
            shape = self._advance(shape, "outputs", min(end, self._unseen))
        return self._drop_turns(shape, self.layout.current - 1 - (policy.keep_turns or 0))

    def _force(self, shape: Shape) -> Shape:
        """The request does not fit at all, so protections give way, the least harmful first."""
        layout, limit = self.layout, self.budget.limit
        may_clear = layout.policy.keep_tool_results is not None
        least = self._least(shape)
        if self.size(least) > limit:
            shape = replace(shape, released=self._release(least))
        if may_clear:
            shape = self._advance(shape, "outputs", layout.history.turn_start(layout.current))
        shape = self._drop_turns(shape, layout.current - 1)
        if may_clear or self.size(shape) > limit:
            shape = self._advance(shape, "outputs", self._unseen)
        if self.size(shape) > limit:
            shape = self._advance(shape, "arguments", len(layout.history))
        return self._drop_middles(shape) if self.size(shape) > limit else shape

    def _least(self, shape: Shape) -> Shape:
        """With everything gone that can go before an opening or a pinned turn does."""
        return replace(shape, cut=self.layout.current - 1, outputs=self._unseen)

    @property
    def _unseen(self) -> int:
        """Where the results start that the model has yet to read. They are never cleared."""
        return self.layout.history.last.last_reply + 1

    def _advance(self, shape: Shape, mark: str, end: int) -> Shape:
        """Move one of the shape's marks just far enough to reach the target, but not past `end`."""
        if self.size(shape) <= self.budget.low or end <= getattr(shape, mark):
            return shape
        return replace(shape, **{mark: self._reach(shape, mark, end, self.budget.low)})

    def _reach(self, shape: Shape, mark: str, end: int, target: float) -> int:
        marks = range(getattr(shape, mark), end)
        return marks.start + bisect_left(
            marks, True, key=lambda at: self.size(replace(shape, **{mark: at})) <= target
        )

    def _drop_turns(self, shape: Shape, end: int) -> Shape:
        budget = self.budget
        start = max(self.floor, shape.cut)
        if end <= start or self.size(shape) <= budget.low:
            return shape
        # A cut for which a summary was prepared beats the exact one, if it is anywhere near.
        prepared = self.summarized(self._reach(shape, "cut", end, budget.low / 2))
        if prepared > start and self.size(shape, prepared) <= (budget.low + budget.high) / 2:
            return replace(shape, cut=prepared)
        return self._advance(shape, "cut", end)

    def _release(self, least: Shape) -> tuple[int, ...]:
        """Give up opening turns, then pins, the largest first. A provider's compaction stays."""
        layout, history = self.layout, self.layout.history

        def order(turn: int) -> tuple[bool, int]:
            tokens = history.turn_end(turn).total_tokens - history.turn_end(turn - 1).total_tokens
            return turn in layout.pinned, -tokens

        turns = {*layout.kept(least.cut, least), *layout.pinned} - {history.last.lasting_turn}
        ranked = tuple(sorted(turns, key=order))
        enough = bisect_left(
            range(len(ranked)),
            True,
            key=lambda count: self.size(replace(least, released=ranked[:count])) <= self.budget.high,
        )
        return ranked[:enough]

    def _drop_middles(self, shape: Shape) -> Shape:
        history, budget = self.layout.history, self.budget
        unseen = [history[at] for at in range(self._unseen, len(history))]
        results = {entry.position: entry.output_tokens for entry in unseen if entry.role == "tool"}
        rest = self.size(replace(shape, middles=tuple((at, 0) for at in results)))
        room = max(budget.high - rest, (budget.limit - rest) / 2) / self.calibration.scale
        stays = max(fair_share(list(results.values()), room), _SHORTEST_RESULT)
        return replace(shape, middles=tuple((at, stays) for at, size in results.items() if size > stays))
