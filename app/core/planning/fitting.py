"""Making a context fit its budget, in steps large enough to leave the prefix alone for a while."""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Callable

from msgspec.structs import replace

from app.core.history import steps
from app.core.history.chain import Position
from app.core.planning import cut_points, giving_way
from app.core.planning.budget import Budget
from app.core.planning.plan import Span
from app.core.planning.sizing import Sizer
from app.core.planning.state import TrimState
from app.core.shortening import fair_share
from app.lazy import cached_property

_SHORTEST_RESULT = 64
# Steps come far more often than turns, so a cut among them has to make room for this many, if it can.
_STEPS_PER_CUT, _RECENT_MESSAGES = 7, 24
# A cut that frees this share of the window has nothing to gain by waiting, however large the steps.
_LARGEST_GAIN = 0.7


class Fitter:
    """Finds the trim that brings a context within its budget."""

    def __init__(self, size: Sizer, budget: Budget, summarized: Callable[[Position], Position]) -> None:
        """`summarized` gives the deepest boundary, up to a given one, with a summary written or under way."""
        self.size = size
        self._whole_budget = self._budget = budget
        self._summarized = summarized
        self._layout, self._given = size.layout, size.layout.given
        self._history = history = self._given.history
        self._turn_start = history.turn_start(self._given.current)
        # The model has yet to read the results from here on, so they are never cleared.
        self._unseen = Position(history.last.last_reply + 1)
        self._has_steps = self._unseen > self._turn_start

    def fit(self, trim: TrimState) -> TrimState:
        if trim.released or trim.yielded:
            trim = self._reclaim(trim)
        size = self.size(trim)
        if size <= self._whole_budget.high:
            return trim
        if size > self._whole_budget.limit:
            trim = self._make_way(trim)
        budget = self._budget = self._whole_budget.beside(self.size.lasting(trim))
        size = self.size(trim)
        if size <= budget.high:
            return trim
        # Each cut costs the prompt cache, so a small gain waits until it has grown.
        least_gain = budget.quarter
        if self._has_steps:
            wanted = min(_STEPS_PER_CUT * self._usual_step, _LARGEST_GAIN * budget.limit)
            least_gain = max(2 * budget.quarter, wanted)
            low = min(budget.low, max(budget.limit - least_gain - self._usual_step, budget.fixed))
            self._budget = dataclasses.replace(budget, low=low)
        eased = self._ease(trim)
        gain = size - self.size(eased)
        if size <= budget.limit:
            return eased if gain >= least_gain else trim
        enough = size - gain <= budget.limit and (gain >= least_gain or not self._has_steps)
        return eased if enough else self._force(trim)

    @cached_property
    def _usual_step(self) -> float:
        """The mean size of the current turn's last few steps, as they came, but for the largest message."""
        start = max(steps.lead_end(self._history, self._given.current), len(self._history) - _RECENT_MESSAGES)
        metas = self._history.read(start, len(self._history))[0]
        count = steps.count_steps(self._history, self._given.parse, start, len(self._history))
        sizes = sorted([meta.tokens for meta in metas])
        return self.size.calibration.scale * sum(sizes[:-1]) / max(count - 1, 1)

    def _ease(self, trim: TrimState) -> TrimState:
        """Take what the policy does not protect: old tool outputs, old turns, and then old steps."""
        policy, history = self._given.policy, self._history
        seen = tuple((at, _SHORTEST_RESULT if at < self._turn_start else stays) for at, stays in trim.middles)
        trim = replace(trim, middles=seen)
        old = (
            history.last.total_results - policy.keep_tool_results
            if policy.keep_tool_results is not None
            else 0
        )
        protected = bisect_right(range(len(history)), max(old, 0), key=lambda at: history[at].total_results)
        if policy.keep_tool_results is not None:
            trim = self._advance(trim, "outputs", min(protected, self._unseen))
        trim = self._drop(trim, self._layout.after_turn(self._given.current - 1 - (policy.keep_turns or 0)))
        if self.size.boundary(trim) >= self._turn_start:
            trim = self._thin_turn(trim, cut_points.at_or_before(self._given, protected), self._budget.middle)
        return trim

    def _thin_turn(self, trim: TrimState, end: int, enough: float) -> TrimState:
        """Shorten the current turn's arguments up to `end`, then drop steps, unless it is small enough."""
        if not self._has_steps or self.size(trim) <= enough:
            return trim
        shortened = self._advance(trim, "arguments", end)
        size = self.size(shortened)
        if size <= enough:
            return shortened
        dropped = self._drop(shortened, end)
        # A few steps whose outputs are cleared already still say what was done, and take little room.
        worth_it = size - self.size(dropped) >= max(self._budget.quarter, self._usual_step)
        return dropped if worth_it or size > self._budget.limit else shortened

    def _force(self, trim: TrimState) -> TrimState:
        """Let the policy's protections give way, the least harmful first, for a request that does not fit."""
        limit, newest = self._budget.limit, cut_points.at_or_before(self._given, len(self._history))
        may_clear = self._given.policy.keep_tool_results is not None
        if may_clear:
            trim = self._advance(trim, "outputs", self._turn_start)
        trim = self._drop(trim, self._turn_start)
        if may_clear or self.size(trim) > self._budget.middle:
            trim = self._advance(trim, "outputs", self._unseen)
        trim = self._thin_turn(trim, newest, self._budget.low + self._budget.quarter)
        if self.size(trim) > limit:
            trim = self._advance(trim, "arguments", len(self._history))
        if self.size(trim) > limit:
            trim = self._drop_middles(trim, trim)
        if self.size(trim) > limit:
            trim = self._omit_lead(trim)
        if self.size(trim) > limit and self._has_steps and self._given.current == self._history.last.turn:
            bare = self._layout.cut_to(trim, Position(len(self._history)))
            return bare if self.size(bare) <= limit else trim
        return trim

    def _least(self, trim: TrimState) -> TrimState:
        """Take everything that can go before a pin, the opening or standing context does."""
        newest = max(cut_points.at_or_before(self._given, len(self._history)), self._layout.boundary_in(trim))
        return replace(self._layout.cut_to(trim, newest), outputs=self._unseen)

    def _make_way(self, trim: TrimState) -> TrimState:
        """Take out what cannot fit however deep the cut, so that it takes nothing else with it."""
        size, limit = self.size, self._whole_budget.limit
        standing, weaker = giving_way.claims(size, self._least(trim))
        question = (
            self._history[giving_way.newest_question(size)].tokens
            if self._given.current <= self._history.last.turn
            else 0
        )
        room = limit - size.calibration.size(self._given.overhead + question)
        if room > 0:
            found = {(at, Position(at + 1)) for at in giving_way.oversized(size, trim, room)}
            trim = replace(trim, omitted=tuple(sorted({*trim.omitted, *found})))
        least = self._least(trim)
        if size(least) <= limit:
            return trim
        if size(giving_way.without(least, weaker)) > limit:
            # The newest step is too large by itself, so it is judged at its smallest.
            cut = self._drop_middles(trim, giving_way.without(least, weaker))
            trim, least = cut, replace(least, middles=tuple((at, _SHORTEST_RESULT) for at, _ in cut.middles))
            least = self._omit_lead(replace(least, arguments=Position(len(self._history))))
        if size(giving_way.without(least, [*standing, *weaker])) > limit:
            bare = self._layout.cut_to(least, Position(len(self._history))) if self._has_steps else least
            # The estimate may be wrong, and where nothing would help, the rules are worth the attempt.
            if size(giving_way.without(bare, [*standing, *weaker])) > limit:
                return giving_way.without(trim, weaker)
            least = bare
        return giving_way.without(trim, giving_way.granted(size, least, [*standing, *weaker], limit))

    def _reclaim(self, trim: TrimState) -> TrimState:
        """Take back what gave way, once it fits. In mid-turn it needs room to spare, or would flicker."""
        budget, least = self._whole_budget, self._least(trim)
        refused: list[giving_way.Claim] = [*trim.released, *trim.yielded]
        ranked = [claim for each in giving_way.claims(self.size, least) for claim in each if claim in refused]
        limit = budget.high if self._has_steps else budget.limit
        return giving_way.without(trim, giving_way.granted(self.size, least, ranked, limit))

    def _advance(self, trim: TrimState, field: str, end: int) -> TrimState:
        """Move one of the trim's positions just far enough to reach the target, but not past `end`."""
        start = getattr(trim, field)
        if self.size(trim) <= self._budget.low or end <= start:
            return trim
        return self._reach(lambda at: replace(trim, **{field: at}), start, end, self._budget.low)

    def _reach(self, trim_at: Callable[[int], TrimState], start: int, end: int, target: float) -> TrimState:
        moves = bisect_left(range(start, end), True, key=lambda at: self.size(trim_at(at)) <= target)
        return trim_at(start + moves)

    def _drop(self, trim: TrimState, end: int) -> TrimState:
        """Move the boundary just far enough to reach the target, but not past `end`."""
        layout, budget, start = self._layout, self._budget, self.size.boundary(trim)
        if end <= start or self.size(trim) <= budget.low:
            return trim

        def cut_at(position: int) -> TrimState:
            point = cut_points.at_or_before(self._given, position)
            turn = self._given.turn_at(point)
            if layout.is_inside_turn(point) and not self._is_divisible(turn, trim):
                point = self._history.turn_start(turn)
            return layout.cut_to(trim, point) if point > start else trim

        # A cut for which a summary was prepared beats the exact one, if it is anywhere near.
        prepared = self._summarized(self.size.boundary(self._reach(cut_at, start, end, budget.low / 2)))
        if prepared > start and self.size(cut_at(prepared)) <= budget.middle:
            return cut_at(prepared)
        return self._reach(cut_at, start, end, budget.low)

    def _is_divisible(self, turn: int, trim: TrimState) -> bool:
        """Tell whether a turn is too large to keep whole. Only then does a cut fall inside it."""
        start, stop = self._history.turn_start(turn), self._history.turn_start(turn + 1)
        if turn in self._given.pinned and turn not in trim.released:
            return False
        if turn == self._given.current or start < self.size.boundary(trim):
            return True
        tokens = self._layout.tokens_in(Span(start, stop), trim, self._layout.spared(trim))
        return self.size.calibration.scale * tokens > self._whole_budget.low - self._whole_budget.fixed

    def _drop_middles(self, trim: TrimState, least: TrimState) -> TrimState:
        """Cut the unseen results' middles. They get the room that is free, or half of what a cut frees."""
        unseen = self._history.read(self._unseen, len(self._history))[0]
        results = {meta.position: meta.output_tokens for meta in unseen if meta.role == "tool"}
        older = tuple((at, stays) for at, stays in trim.middles if at < self._unseen)
        emptied, budget = (*older, *((at, 0) for at in results)), self._whole_budget
        free = budget.high - self.size(replace(trim, middles=emptied))
        room = max(free, (budget.limit - self.size(replace(least, middles=emptied))) / 2)
        stays = max(fair_share(list(results.values()), room / self.size.calibration.scale), _SHORTEST_RESULT)
        return replace(trim, middles=(*older, *((at, stays) for at, size in results.items() if size > stays)))

    def _omit_lead(self, trim: TrimState) -> TrimState:
        """Leave out the earlier of several user messages in a row, but for standing context among them."""
        end = giving_way.newest_question(self.size)
        standing = [piece.position + 1 for item in self._layout.standing(trim) for piece in item.pieces]
        start = max([self._turn_start, *(after for after in standing if after <= end)])
        others = tuple(run for run in trim.omitted if run[0] < start)

        def omitting(stop: int) -> TrimState:
            return replace(trim, omitted=(*others, (Position(start), Position(stop))))

        return self._reach(omitting, start + 1, end, self._budget.low) if start < end else trim
