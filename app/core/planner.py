"""The one function that decides what the model is sent.

The proxy, `context`, dry runs, undo and the summary worker all call it, so they cannot disagree.

A cut is the number of the last turn that it hides, and is reached in three steps. The `floor` is what
`keep_turns` and manual cuts hide. `wanted` adds what the window forces. The `boundary` is what is hidden now,
which is less while a summary is not ready and its turns still fit.
"""

import dataclasses

from msgspec.structs import replace

from app.core.budget import Budget, reply_room, share_out
from app.core.cuts import ManualCut, Summary, cleared_turns
from app.core.fitting import Fitter
from app.core.layout import Layout, Shape
from app.core.plans import Plan, Situation
from app.core.policy import Policy, Strategy
from app.core.state import State

_SUMMARY_FRAME_TOKENS = 40
# The share of a refused request that its retry may fill, when the error gives no figure that explains it.
_RETRY_SHARES = (0.75, 0.6, 0.5)
OVERFLOW_RETRIES = len(_RETRY_SHARES)


def plan(situation: Situation, *, ahead: bool = False) -> Plan:
    """With `ahead`, make the cut that the next turn or so will call for, so that its summary can start."""
    return _Planner(situation).plan(ahead)


def undoable(standing: Plan) -> ManualCut | None:
    """The newest manual cut, if it is still summarizing or the context would hold more without it."""
    situation = standing.situation
    if not situation.cuts:
        return None
    *earlier, newest = situation.cuts
    if newest.status == "summarizing":
        return newest
    without = plan(dataclasses.replace(situation, cuts=earlier))
    return newest if without.eventually_hidden < standing.eventually_hidden else None


class _Planner:
    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self.policy = policy = situation.policy
        self.layout = Layout(situation.history, situation.current, policy, situation.cuts, situation.pinned)
        self.cleared = cleared_turns(situation.cuts)
        self.by_turns = _cut_by_turns(policy, situation.current)
        self.floor = max([self.by_turns, *map(self.layout.turn_of, situation.cuts)])
        self.inherited_cut = max(self.floor, situation.state.shape.cut)
        self.state = _carry_over(situation)
        self.budget = _budget(situation, self.state)

    def plan(self, ahead: bool) -> Plan:
        layout = self.layout
        shape = self._shape(ahead)
        wanted = boundary = max(self.floor, shape.cut)
        summary, lacks_summary, worth_waiting = None, False, False
        if self._summarizes(wanted):
            summary = self.situation.summary_within(wanted, self.cleared)
            covered = summary.anchor.turn if summary else 0
            lacks_summary = covered < wanted
            # A turn whose summary is not ready is still sent, while it fits and nothing else hides it.
            boundary = max(covered, self._hidden_regardless(shape, wanted))
            if boundary < wanted and not self._fits(boundary, shape, summary):
                boundary, shape = wanted, replace(shape, skipped=wanted)
                worth_waiting = self._fits(boundary, shape, None)
            if not self._fits(boundary, shape, summary):
                summary = None
        return Plan(
            situation=self.situation,
            state=replace(self.state, shape=shape),
            budget=self.budget,
            strategy=self._strategy_at(wanted),
            by_turns=self.by_turns,
            wanted=wanted,
            eventually_hidden=wanted - len(layout.kept(wanted, shape)),
            boundary=boundary,
            kept=layout.kept(boundary, shape),
            spans=list(layout.spans(boundary, shape)),
            summary=summary,
            tokens=self._tokens(boundary, shape, summary),
            lacks_summary=lacks_summary,
            worth_waiting=worth_waiting,
        )

    def _shape(self, ahead: bool) -> Shape:
        if not self.budget or not self.policy.auto_compact:
            return Shape()
        budget = self._anticipating(self.budget) if ahead else self.budget
        fitter = Fitter(
            self.layout,
            budget,
            self.state.calibration,
            self.situation.overhead,
            self.floor,
            self._summary_size,
            self._summarized,
        )
        inherited = self.situation.state.shape
        shape = fitter.fit(self.state.shape)
        # Planning afresh for a new policy or window must not cut deeper than a shape that still fits.
        if inherited != self.state.shape and fitter.size(shape) < fitter.size(inherited) <= budget.high:
            return inherited
        return shape

    def _anticipating(self, budget: Budget) -> Budget:
        history = self.situation.history
        recent = history.last.total_tokens - history.turn_end(self.inherited_cut).total_tokens
        usual_turn = self.state.calibration.scale * recent / max(history.last.turn - self.inherited_cut, 1)
        growth = min(1.5 * usual_turn, (budget.high - budget.low) / 2, budget.low / 4)
        return dataclasses.replace(budget, high=budget.high - growth, low=budget.low - growth)

    def _strategy_at(self, boundary: int) -> Strategy:
        manual = self.layout.manual_cut_at(boundary)
        return manual.strategy if manual else self.policy.effective_strategy

    def _summarizes(self, boundary: int) -> bool:
        return boundary >= self.cleared.stop and self._strategy_at(boundary) == "summarize"

    def _hidden_regardless(self, shape: Shape, wanted: int) -> int:
        """A summarizing cut is not among these: it hides turns only as far as a summary stands for them."""
        turns = [self.layout.turn_of(cut) for cut in self.situation.cuts if cut.strategy != "summarize"]
        if self.policy.effective_strategy != "summarize":
            turns += [self.by_turns, shape.cut]
        return max([min(shape.skipped, wanted), *turns])

    def _summary_size(self, boundary: int) -> float:
        if not self.budget or not self._summarizes(boundary):
            return 0
        known = boundary <= self.inherited_cut and self.situation.summary_within(
            self.inherited_cut, self.cleared
        )
        tokens = known.tokens * self.state.calibration.scale if known else self.budget.summary
        return tokens + _SUMMARY_FRAME_TOKENS

    def _summarized(self, turn: int) -> int:
        if self.policy.effective_strategy != "summarize":
            return 0
        written = self.situation.summary_within(turn, self.cleared)
        under_way = self.situation.summarizing
        return max(written.anchor.turn if written else 0, under_way if under_way <= turn else 0)

    def _tokens(self, boundary: int, shape: Shape, summary: Summary | None) -> int:
        framed = summary.tokens + _SUMMARY_FRAME_TOKENS if summary else 0
        return self.situation.overhead + self.layout.tokens(boundary, shape) + framed

    def _fits(self, boundary: int, shape: Shape, summary: Summary | None) -> bool:
        if not self.budget or not self.policy.auto_compact:
            return True
        return self.state.calibration.size(self._tokens(boundary, shape, summary)) <= self.budget.limit


def _cut_by_turns(policy: Policy, current: int) -> int:
    if not policy.auto_compact or policy.keep_turns is None:
        return 0
    steps = (current - 1 - policy.keep_turns - policy.opening) // policy.step_turns
    return policy.opening + steps * policy.step_turns if steps > 0 else 0


def _carry_over(situation: Situation) -> State:
    """The inherited state, less what was made for another policy or window, plus what a refusal taught."""
    state, refusal = situation.state, situation.refusal
    fingerprint = f"{situation.policy.fingerprint}:{situation.window}"
    if state.fingerprint != fingerprint:
        state = State(fingerprint, calibration=state.calibration, recall=state.recall)
    if not refusal:
        return state
    limit = refusal.stated_limit or state.stated_limit
    explained = limit and state.calibration.size(refusal.tokens) > limit - reply_room(
        limit, situation.reply_cap
    )
    if explained and refusal.attempt == 0:
        return replace(state, stated_limit=limit)
    movable = refusal.tokens - situation.overhead
    ceiling = situation.overhead + int(movable * _RETRY_SHARES[refusal.attempt])
    return replace(state, stated_limit=limit, ceiling=ceiling)


def _budget(situation: Situation, state: State) -> Budget | None:
    size = state.calibration.size
    budgets = []
    if window := min(filter(None, [situation.window, state.stated_limit]), default=None):
        reply = reply_room(window, situation.reply_cap)
        budgets.append(share_out(situation.policy, window - reply, reply, size(situation.overhead)))
    if state.ceiling:
        budgets.append(share_out(situation.policy, size(state.ceiling), 0, size(situation.overhead)))
    return min(budgets, key=lambda budget: budget.limit, default=None)
