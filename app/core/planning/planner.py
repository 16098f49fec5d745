"""The one function that decides what the model is sent.

The proxy, `context`, dry runs, undo and the summary worker all call it, so they cannot disagree.

The boundary is reached in three steps. The `floor` is what `keep_turns` and manual cuts hide. `wanted` adds
what the window forces. The `boundary` is what is hidden now, which is less while a summary is not ready and
its turns still fit.
"""

import dataclasses

from msgspec.structs import replace

from app.core.clearing import cleared_by
from app.core.cuts import Summary
from app.core.history import steps
from app.core.history.chain import Position, Turn
from app.core.planning import attachments
from app.core.planning.budget import Budget
from app.core.planning.carrying import budget_for, carry_over, pruned
from app.core.planning.digest import Digest, Digester
from app.core.planning.fitting import Fitter
from app.core.planning.layout import Layout
from app.core.planning.plan import Plan, PlanInput
from app.core.planning.sizing import DIGEST, Sizer
from app.core.planning.state import LastCut, TrimState
from app.core.planning.summaries import boundary_after, deepest_summary
from app.core.policy import Policy, Strategy

_SUMMARY_FRAME_TOKENS = 40
_LARGEST_DIGEST = 16_000


def plan(given: PlanInput, *, ahead: bool = False) -> Plan:
    """Plan a request. With `ahead`, make the cut that is nearly due, so that its summary can start."""
    skipped = given.state.trim.skipped or given.state.trim.skipped_step
    if ahead and skipped and (now := plan(given)).lacks_summary:
        # What is hidden already, with no summary, comes before what soon will be.
        return now
    planned = _Planner(given).plan(ahead)
    if (allowance := planned.state.allowance) and given.policy.auto_compact:
        trim = attachments.lightened(planned, allowance)
        if trim != planned.state.trim:
            lighter = dataclasses.replace(given, state=replace(planned.state, trim=trim), refused=None)
            return dataclasses.replace(_Planner(lighter).plan(ahead), input=given)
    return planned


class _Planner:
    def __init__(self, given: PlanInput) -> None:
        self.given = given
        self.policy = given.policy
        self.layout = layout = Layout(given)
        self.cleared = cleared_by(given.cuts, given.history)
        self.by_turns = layout.after_turn(_cut_by_turns(given.policy, given.current))
        self.floor = max([self.by_turns, *map(layout.boundary_of, given.cuts)])
        self.inherited_boundary = max(self.floor, layout.boundary_in(given.state.trim))
        self.state = carry_over(given)
        self.budget = budget_for(given, self.state)
        self.digest_room = self._digest_room() if self.policy.digest else 0
        self._summaries: dict[Position, Summary | None] = {}
        self._digests: dict[object, Digest | None] = {}
        self._digested = given.state.last_cut.boundary

    def plan(self, ahead: bool) -> Plan:
        given, layout = self.given, self.layout
        trim = self._trim(ahead)
        wanted = boundary = max(self.floor, layout.boundary_in(trim))
        summary, lacks_summary, worth_waiting = None, False, False
        if self._summarizes(wanted):
            summary = self._summary_before(wanted)
            covered = self._end_of(summary)
            lacks_summary = covered < wanted
            # What has no summary yet is still sent, while it fits and nothing else hides it.
            boundary = max(covered, self._hidden_regardless(trim, wanted))
            if boundary < wanted and not self._fits(boundary, trim, summary):
                gone = layout.cut_to(trim, wanted)
                boundary, trim = wanted, replace(trim, skipped=gone.cut, skipped_step=gone.step)
                worth_waiting = self._fits(boundary, trim, None)
            if not self._fits(boundary, trim, summary):
                summary = None
        last_cut = self._last_cut(boundary, trim)
        layout.horizon = last_cut.horizon
        spans, tokens = layout.spans(boundary, trim), self._tokens(boundary, trim, summary)
        state = replace(self.state, trim=trim, landmarks=layout.landmarks, last_cut=last_cut)
        turn = given.turn_at(boundary)
        return Plan(
            input=given,
            state=pruned(state, spans) if last_cut != self.state.last_cut else state,
            budget=self.budget,
            strategy=self._strategy_at(wanted),
            by_turns=self.by_turns,
            wanted=wanted,
            eventually_hidden=given.turn_at(wanted) - 1 - len(layout.kept(wanted, trim)),
            boundary=boundary,
            hidden_steps=0 if turn in given.pinned and turn not in trim.released else last_cut.steps,
            kept=layout.kept(boundary, trim),
            spans=spans,
            spared=layout.spared(trim),
            inserts=list(layout.inserts(trim).values()),
            digest=self._digest(boundary, trim),
            summary=summary,
            tokens=tokens,
            lacks_summary=lacks_summary,
            worth_waiting=worth_waiting,
        )

    def _trim(self, ahead: bool) -> TrimState:
        if not self.policy.auto_compact:
            return TrimState()
        if not self.budget:
            return self.state.trim
        budget = self._anticipating(self.budget) if ahead else self.budget
        trim, size = self.state.trim, self._sizer(self.state.trim)
        while True:
            # A cut adds to the digest, which may call for a deeper one.
            trim, before = Fitter(size, budget, self._summarized).fit(trim), size
            size = self._sizer(trim) if self.digest_room else size
            if size.digest_tokens <= before.digest_tokens:
                break
        # Planning afresh for a new policy or window must not cut deeper than a trim that still fits.
        inherited = self.given.state.trim
        if inherited != self.state.trim and size(trim) < self._sizer(inherited)(inherited) <= budget.high:
            return inherited
        return trim

    def _sizer(self, trim: TrimState) -> Sizer:
        digest = None
        if self.digest_room:
            digest = self._digest(max(self.floor, self.layout.boundary_in(trim)), replace(trim, yielded=()))
        tokens = digest.tokens if digest else 0
        return Sizer(self.layout, self.state.calibration, self.floor, self._summary_size, tokens)

    def _anticipating(self, budget: Budget) -> Budget:
        history, boundary = self.given.history, self.inherited_boundary
        recent = history.last.total_tokens - history[boundary - 1].total_tokens
        turns = max(history.last.turn - self.given.turn_at(boundary) + 1, 1)
        usual_turn = self.state.calibration.scale * recent / turns
        growth = min(1.5 * usual_turn, (budget.high - budget.low) / 2, budget.low / 4)
        return dataclasses.replace(budget, high=budget.high - growth, low=budget.low - growth)

    def _last_cut(self, boundary: Position, trim: TrimState) -> LastCut:
        """Carry on what the last cut fixed, or fix it anew if this request cuts."""
        given, last = self.given, self.state.last_cut
        if (boundary, self.digest_room) == (last.boundary, last.digest_room) and trim == given.state.trim:
            return last
        hidden = 0
        if self.layout.is_inside_turn(boundary):
            start = steps.lead_end(given.history, given.turn_at(boundary))
            if start < last.boundary <= boundary:
                start, hidden = last.boundary, last.steps
            hidden += steps.count_steps(given.history, given.parse, start, boundary)
        return LastCut(boundary, hidden, len(given.history), self.digest_room)

    def _digest_room(self) -> int:
        """Give the digest's largest size, as an estimate. It stays put while the budget only wavers."""
        asked, scale = self.policy.digest_tokens, self.state.calibration.scale
        room = float(asked or _LARGEST_DIGEST)
        if self.budget:
            room = min(room, (self.budget.limit - self.budget.fixed) * (0.75 if asked else 0.5))
        # The room is in estimated tokens, and must not pass what was asked for in either measure.
        room, last = room / (max(scale, 1) if asked else scale), self.state.last_cut
        # A new room makes a new digest, which forfeits the cache and reads every hidden turn again.
        least = 0.85 if asked else 0.8
        settled = last.boundary and least * last.digest_room <= room <= 1.25 * last.digest_room
        return last.digest_room if settled else max(int(room), 1)

    def _digest(self, boundary: Position, trim: TrimState) -> Digest | None:
        given = self.given
        if not self.digest_room or DIGEST in trim.yielded or (turn := given.turn_at(boundary)) == 1:
            return None
        if (key := (boundary, trim.released)) not in self._digests:
            digester = Digester(given.history, given.parse, given.client, self.cleared, self.digest_room)
            earlier, self._digested = given.turn_at(min(self._digested, boundary)), boundary
            self._digests[key] = digester.before(turn, self.layout.kept(boundary, trim), earlier)
        return self._digests[key]

    def _strategy_at(self, boundary: Position) -> Strategy:
        manual = self.layout.manual_cut_at(boundary)
        return manual.strategy if manual else self.policy.effective_strategy

    def _summarizes(self, boundary: Position) -> bool:
        """Tell whether a boundary hides something that a summary should stand for."""
        if self._strategy_at(boundary) != "summarize":
            return False
        return boundary > max(self.given.history.turn_start(self.cleared.turns.stop), self.cleared.steps.stop)

    def _summary_before(self, boundary: Position) -> Summary | None:
        if boundary not in self._summaries:
            self._summaries[boundary] = deepest_summary(self.given, boundary)
        return self._summaries[boundary]

    def _end_of(self, summary: Summary | None) -> Position:
        return boundary_after(self.given, summary.anchor) if summary else Position(0)

    def _hidden_regardless(self, trim: TrimState, wanted: Position) -> Position:
        """Give the boundary that holds with no summary. A summarizing cut hides only what one stands for."""
        layout = self.layout
        boundaries = [layout.boundary_of(cut) for cut in self.given.cuts if cut.clears]
        if self.policy.effective_strategy != "summarize":
            boundaries += [self.by_turns, layout.boundary_in(trim)]
        return max([min(max(layout.after_turn(trim.skipped), trim.skipped_step), wanted), *boundaries])

    def _summary_size(self, boundary: Position) -> float:
        if not self.budget or not self._summarizes(boundary):
            return 0
        known = boundary <= self.inherited_boundary and self._summary_before(self.inherited_boundary)
        tokens = known.tokens * self.state.calibration.scale if known else self.budget.summary
        return tokens + _SUMMARY_FRAME_TOKENS

    def _summarized(self, boundary: Position) -> Position:
        if self.policy.effective_strategy != "summarize":
            return Position(0)
        written, coming = self._end_of(self._summary_before(boundary)), self.given.summarizing
        if coming and coming < boundary:
            return max(written, min(boundary_after(self.given, self.given.history[coming].anchor), boundary))
        return written

    def _tokens(self, boundary: Position, trim: TrimState, summary: Summary | None) -> int:
        framed = summary.tokens + _SUMMARY_FRAME_TOKENS if summary else 0
        digest = self._digest(boundary, trim)
        return (
            self.given.overhead
            + self.layout.tokens(boundary, trim)
            + framed
            + (digest.tokens if digest else 0)
        )

    def _fits(self, boundary: Position, trim: TrimState, summary: Summary | None) -> bool:
        if not self.budget or not self.policy.auto_compact:
            return True
        return self.state.calibration.size(self._tokens(boundary, trim, summary)) <= self.budget.limit


def _cut_by_turns(policy: Policy, current: Turn) -> int:
    """Count the turns that `keep_turns` hides."""
    if not policy.auto_compact or policy.keep_turns is None:
        return 0
    moves = (current - 1 - policy.keep_turns - policy.opening) // policy.step_turns
    return policy.opening + moves * policy.step_turns if moves > 0 else 0
