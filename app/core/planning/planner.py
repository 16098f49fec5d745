"""The one function that decides what the model is sent.

The proxy, `context`, dry runs, undo and the summary worker all call it, so they cannot disagree.

The boundary is reached in three steps. The `floor` is what `keep_turns` and manual cuts hide. `wanted` adds
what the window forces. The `boundary` is what is hidden now, which is less while a summary is not ready and
its turns still fit.
"""

import dataclasses

from msgspec.structs import replace

from app.core.cuts import Summary, cleared_turns
from app.core.history.chain import Position, Turn
from app.core.planning.budget import Budget, reply_room, share_out
from app.core.planning.fitting import Fitter
from app.core.planning.layout import Layout
from app.core.planning.plan import Plan, PlanInput
from app.core.planning.state import CarriedState, TrimState
from app.core.planning.summaries import deepest_summary
from app.core.policy import Policy, Strategy

_SUMMARY_FRAME_TOKENS = 40
# The share of a refused request that its retry may fill, when the error gives no figure that explains it.
_RETRY_SHARES = (0.75, 0.6, 0.5)
OVERFLOW_RETRIES = len(_RETRY_SHARES)


def plan(given: PlanInput, *, ahead: bool = False) -> Plan:
    """Plan a request. With `ahead`, make the cut that is nearly due, so that its summary can start."""
    return _Planner(given).plan(ahead)


class _Planner:
    def __init__(self, given: PlanInput) -> None:
        self.given = given
        self.policy = given.policy
        self.layout = layout = Layout(given)
        self.cleared = cleared_turns(given.cuts)
        self.by_turns = layout.after_turn(_cut_by_turns(given.policy, given.current))
        self.floor = max([self.by_turns, *map(layout.boundary_of, given.cuts)])
        self.inherited_boundary = max(self.floor, layout.after_turn(given.state.trim.cut))
        self.state = _carry_over(given)
        self.budget = _budget(given, self.state)
        self._summaries: dict[Position, Summary | None] = {}

    def plan(self, ahead: bool) -> Plan:
        given, layout = self.given, self.layout
        trim = self._trim(ahead)
        wanted = boundary = max(self.floor, layout.after_turn(trim.cut))
        summary, lacks_summary, worth_waiting = None, False, False
        if self._summarizes(wanted):
            summary = self._summary_before(wanted)
            covered = self._end_of(summary)
            lacks_summary = covered < wanted
            # A turn whose summary is not ready is still sent, while it fits and nothing else hides it.
            boundary = max(covered, self._hidden_regardless(trim, wanted))
            if boundary < wanted and not self._fits(boundary, trim, summary):
                boundary, trim = wanted, replace(trim, skipped=Turn(given.turn_at(wanted) - 1))
                worth_waiting = self._fits(boundary, trim, None)
            if not self._fits(boundary, trim, summary):
                summary = None
        return Plan(
            input=given,
            state=replace(self.state, trim=trim),
            budget=self.budget,
            strategy=self._strategy_at(wanted),
            by_turns=self.by_turns,
            wanted=wanted,
            eventually_hidden=given.turn_at(wanted) - 1 - len(layout.kept(wanted, trim)),
            boundary=boundary,
            kept=layout.kept(boundary, trim),
            spans=list(layout.spans(boundary, trim)),
            summary=summary,
            tokens=self._tokens(boundary, trim, summary),
            lacks_summary=lacks_summary,
            worth_waiting=worth_waiting,
        )

    def _trim(self, ahead: bool) -> TrimState:
        if not self.budget or not self.policy.auto_compact:
            return TrimState()
        budget = self._anticipating(self.budget) if ahead else self.budget
        fitter = Fitter(
            self.layout, budget, self.state.calibration, self.floor, self._summary_size, self._summarized
        )
        inherited = self.given.state.trim
        trim = fitter.fit(self.state.trim)
        # Planning afresh for a new policy or window must not cut deeper than a trim that still fits.
        if inherited != self.state.trim and fitter.size(trim) < fitter.size(inherited) <= budget.high:
            return inherited
        return trim

    def _anticipating(self, budget: Budget) -> Budget:
        history, boundary = self.given.history, self.inherited_boundary
        recent = history.last.total_tokens - history[boundary - 1].total_tokens
        turns = max(history.last.turn - self.given.turn_at(boundary) + 1, 1)
        usual_turn = self.state.calibration.scale * recent / turns
        growth = min(1.5 * usual_turn, (budget.high - budget.low) / 2, budget.low / 4)
        return dataclasses.replace(budget, high=budget.high - growth, low=budget.low - growth)

    def _strategy_at(self, boundary: Position) -> Strategy:
        manual = self.layout.manual_cut_at(boundary)
        return manual.strategy if manual else self.policy.effective_strategy

    def _summarizes(self, boundary: Position) -> bool:
        return self._strategy_at(boundary) == "summarize" and self.given.turn_at(boundary) > self.cleared.stop

    def _summary_before(self, boundary: Position) -> Summary | None:
        if boundary not in self._summaries:
            self._summaries[boundary] = deepest_summary(self.given, Turn(self.given.turn_at(boundary) - 1))
        return self._summaries[boundary]

    def _end_of(self, summary: Summary | None) -> Position:
        return self.layout.after_turn(summary.anchor.turn if summary else 0)

    def _hidden_regardless(self, trim: TrimState, wanted: Position) -> Position:
        """Give the boundary that holds with no summary. A summarizing cut hides only what one stands for."""
        layout = self.layout
        boundaries = [layout.boundary_of(cut) for cut in self.given.cuts if cut.strategy != "summarize"]
        if self.policy.effective_strategy != "summarize":
            boundaries += [self.by_turns, layout.after_turn(trim.cut)]
        return max([min(layout.after_turn(trim.skipped), wanted), *boundaries])

    def _summary_size(self, boundary: Position) -> float:
        if not self.budget or not self._summarizes(boundary):
            return 0
        known = boundary <= self.inherited_boundary and self._summary_before(self.inherited_boundary)
        tokens = known.tokens * self.state.calibration.scale if known else self.budget.summary
        return tokens + _SUMMARY_FRAME_TOKENS

    def _summarized(self, boundary: Position) -> Position:
        if self.policy.effective_strategy != "summarize":
            return Position(0)
        written = self._end_of(self._summary_before(boundary))
        if self.given.summarizing < self.given.turn_at(boundary):
            return max(written, self.layout.after_turn(self.given.summarizing))
        return written

    def _tokens(self, boundary: Position, trim: TrimState, summary: Summary | None) -> int:
        framed = summary.tokens + _SUMMARY_FRAME_TOKENS if summary else 0
        return self.given.overhead + self.layout.tokens(boundary, trim) + framed

    def _fits(self, boundary: Position, trim: TrimState, summary: Summary | None) -> bool:
        if not self.budget or not self.policy.auto_compact:
            return True
        return self.state.calibration.size(self._tokens(boundary, trim, summary)) <= self.budget.limit


def _cut_by_turns(policy: Policy, current: Turn) -> int:
    """Count the turns that `keep_turns` hides."""
    if not policy.auto_compact or policy.keep_turns is None:
        return 0
    steps = (current - 1 - policy.keep_turns - policy.opening) // policy.step_turns
    return policy.opening + steps * policy.step_turns if steps > 0 else 0


def _carry_over(given: PlanInput) -> CarriedState:
    """Take the inherited state, less what suited another policy or window, plus what a refusal taught."""
    state, refusal = given.state, given.refused
    fingerprint = f"{given.policy.fingerprint}:{given.window}"
    if state.fingerprint != fingerprint:
        state = CarriedState(fingerprint, calibration=state.calibration, recall=state.recall)
    if not refusal:
        return state
    limit = refusal.stated_limit or state.stated_limit
    explained = limit and state.calibration.size(refusal.tokens) > limit - reply_room(limit, given.reply_cap)
    if explained and refusal.number == 0:
        return replace(state, stated_limit=limit)
    movable = refusal.tokens - given.overhead
    ceiling = given.overhead + int(movable * _RETRY_SHARES[refusal.number])
    return replace(state, stated_limit=limit, ceiling=ceiling)


def _budget(given: PlanInput, state: CarriedState) -> Budget | None:
    size = state.calibration.size
    budgets = []
    if window := min(filter(None, [given.window, state.stated_limit]), default=None):
        reply = reply_room(window, given.reply_cap)
        budgets.append(share_out(given.policy, window - reply, reply, size(given.overhead)))
    if state.ceiling:
        budgets.append(share_out(given.policy, size(state.ceiling), 0, size(given.overhead)))
    return min(budgets, key=lambda budget: budget.limit, default=None)
