"""The one function that decides what the model is sent.

The proxy, the `context` route, dry runs, undo and the summary worker all call it, so they cannot disagree.

The boundary is found in three steps. The `floor` is what `keep_turns` and manual cuts hide. `wanted` also
hides what the budget requires. The `boundary` is what this request hides, which is less than `wanted` while a
summary is not ready and its turns still fit.
"""

import dataclasses

from msgspec.structs import replace

from app.core.clearing import cleared_by
from app.core.cuts import Summary
from app.core.history import steps
from app.core.history.chain import Position
from app.core.planning import attachments, fitting
from app.core.planning.budget import Budget
from app.core.planning.carrying import budget_for, carry_over, pruned
from app.core.planning.digest import Digest, Digester
from app.core.planning.fit import Fit
from app.core.planning.given import PlanInput
from app.core.planning.layout import Layout
from app.core.planning.plan import Plan
from app.core.planning.state import ItemKind, LastCut, TrimState
from app.core.planning.summaries import boundary_after, deepest_summary
from app.core.policy import Strategy

_SUMMARY_FRAME_TOKENS = 40
_LARGEST_DIGEST = 16_000
_WITH_WORDS: set[ItemKind] = {"user_words", "task", "previous_reply", "pin"}


def plan(given: PlanInput, *, ahead: bool = False) -> Plan:
    """Plan a request. With `ahead`, make the cut that is nearly due, so that its summary can start."""
    skipped = given.state.trim.skipped or given.state.trim.skipped_step
    if ahead and skipped and (now := plan(given)).lacks_summary:
        # Turns that are already hidden without a summary are summarized before those that soon will be
        # hidden.
        return now
    planned = _Planner(given).plan(ahead)
    if (allowance := planned.state.allowance) and given.policy.auto_compact:
        trim = attachments.drop_attachments(planned, allowance)
        if trim != planned.state.trim:
            without_attachments = dataclasses.replace(
                given, state=replace(planned.state, trim=trim), refused=None
            )
            return dataclasses.replace(_Planner(without_attachments).plan(ahead), input=given)
    return planned


def next_cut(planned: Plan) -> int | None:
    """Return the size above which a plan's context is next cut, or None if no size causes a cut."""
    if not planned.budget or not planned.input.policy.auto_compact:
        return None
    planner, trim = _Planner(dataclasses.replace(planned.input, state=planned.state)), planned.state.trim
    return int(fitting.next_cut(planner.fit(planned.budget, trim), trim))


class _Planner:
    """Makes one plan, and caches the summaries that it looks up on the way."""

    def __init__(self, given: PlanInput) -> None:
        self.given = given
        self.policy = given.policy
        self.layout = layout = Layout(given)
        self.cleared = cleared_by(given.cuts, given.history)
        self.inherited_boundary = layout.boundary(given.state.trim)
        self.state = carry_over(given)
        self.budget = budget_for(given, self.state)
        self.digest_room = self._digest_room() if self.policy.digest else 0
        self._digester = Digester(given, self.digest_room) if self.digest_room else None
        self._summaries: dict[Position, Summary | None] = {}

    def plan(self, ahead: bool) -> Plan:
        given = self.given
        trim, has_cut = self._trim(ahead)
        if has_cut:
            self.layout = self.layout.after_cut()
        layout = self.layout
        wanted = boundary = layout.boundary(trim)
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
        last_cut = self._last_cut(boundary, trim, has_cut)
        if last_cut is not self.state.last_cut:
            layout = self.layout = layout.after_cut()
        spans, digest = layout.spans(boundary, trim), self._digest(boundary, trim)
        state = replace(self.state, trim=trim, standing=layout.scan, last_cut=last_cut)
        turn = given.turn_at(boundary)
        return Plan(
            input=given,
            state=pruned(state, spans) if last_cut != self.state.last_cut else state,
            budget=self.budget,
            strategy=self._strategy_at(wanted),
            by_turns=layout.by_turns,
            wanted=wanted,
            eventually_hidden=given.turn_at(wanted) - 1 - len(layout.kept(wanted, trim)),
            boundary=boundary,
            hidden_steps=0 if given.keeps_pinned(turn, trim) else last_cut.steps,
            kept=layout.kept(boundary, trim),
            spans=spans,
            forms=layout.forms(trim),
            kept_as=layout.kept_as(boundary, trim),
            inserts=list(layout.inserts(trim).values()),
            digest=digest,
            summary=summary,
            tokens=self._tokens(boundary, trim, summary, digest),
            lacks_summary=lacks_summary,
            worth_waiting=worth_waiting,
        )

    def _trim(self, ahead: bool) -> tuple[TrimState, bool]:
        """Return the request's trim, and whether the request cuts."""
        trim, has_cut = self.state.trim, False
        if not self.policy.auto_compact:
            return TrimState(), False
        if not self.budget:
            return trim, False
        budget = self._anticipating(self.budget) if ahead else self.budget
        fit = self.fit(budget, trim)
        while cut := fitting.fitted(fit, trim):
            # A cut adds to the digest, which may call for a deeper one.
            trim, has_cut, before = cut, True, fit
            fit = dataclasses.replace(self.fit(budget, trim), layout=self.layout.after_cut())
            if fit.digest_tokens <= before.digest_tokens:
                break
        # Planning afresh for a new policy or window must not cut deeper than a trim that still fits.
        inherited = self.given.state.trim
        if inherited != self.state.trim and not inherited.has_evictions:
            old = self.fit(budget, inherited)
            if fit.size(trim) < old.size(inherited) <= budget.high:
                kept = fitting.fitted(old, inherited)
                return kept or inherited, bool(kept)
        return trim, has_cut

    def fit(self, budget: Budget, trim: TrimState) -> Fit:
        """Describe the request for the reducers, with the digest at its full size."""
        digest = self._digest(self.layout.boundary(trim), replace(trim, digest_limit=None))
        sizes = self.state.calibration, self.digest_room, digest.tokens
        return Fit(self.layout, budget, *sizes, self._summary_size, self._summarized)

    def _anticipating(self, budget: Budget) -> Budget:
        """Lower the levels by the growth expected of the next turn, so that a nearly due cut is made now."""
        history, boundary = self.given.history, self.inherited_boundary
        recent = history.last.total_tokens - history[boundary - 1].total_tokens
        turns = max(history.last.turn - self.given.turn_at(boundary) + 1, 1)
        usual_turn = self.state.calibration.scale * recent / turns
        growth = min(1.5 * usual_turn, (budget.high - budget.low) / 2, budget.low / 4)
        return budget.lowered(growth)

    def _last_cut(self, boundary: Position, trim: TrimState, has_cut: bool) -> LastCut:
        """Return the inherited `LastCut` if nothing has changed, or else a new one for this request."""
        given, last = self.given, self.state.last_cut
        is_same = (boundary, self.digest_room, trim) == (last.boundary, last.digest_room, given.state.trim)
        if is_same and not has_cut:
            return last
        hidden = 0
        if self.layout.is_inside_turn(boundary):
            start = steps.lead_end(given.history, given.turn_at(boundary))
            if start < last.boundary <= boundary:
                start, hidden = last.boundary, last.steps
            hidden += steps.count_steps(given.history, given.parse, start, boundary)
        return LastCut(boundary, hidden, len(given.history), self.digest_room)

    def _digest_room(self) -> int:
        """Return the digest's largest size, in estimated tokens. Small budget changes do not move it."""
        asked, scale = self.policy.digest_tokens, self.state.calibration.scale
        room = float(asked or _LARGEST_DIGEST)
        if budget := self.budget:
            early = budget.by_tokens.high
            free = min(budget.limit - budget.fixed, max(early - budget.fixed, early / 2))
            room = min(room, free * (0.75 if asked else 0.5))
        # An explicit `digest_tokens` must hold both in estimated tokens and in the upstream's tokens.
        room, last = room / (max(scale, 1) if asked else scale), self.state.last_cut
        # Changing the room rebuilds the digest, which invalidates the prompt cache and reads every hidden
        # turn again.
        least = 0.85 if asked else 0.8
        settled = last.boundary and least * last.digest_room <= room <= 1.25 * last.digest_room
        return last.digest_room if settled else max(int(room), 1)

    def _digest(self, boundary: Position, trim: TrimState) -> Digest:
        """Return the digest for a boundary, without the turns and messages that are sent anyway."""
        if not self._digester or not boundary or trim.digest_limit == 0:
            return Digest()
        turn, kept = self.given.turn_at(boundary), self.layout.kept(boundary, trim)
        digest = self._digester.at(boundary)
        if self.given.keeps_pinned(turn, trim):
            digest = digest._replace(steps=None)
        in_place = {at for at, kinds in self.layout.kept_as(boundary, trim).items() if _WITH_WORDS & {*kinds}}
        digest = digest.without(kept, in_place.difference(at for at, _ in trim.truncated_texts))
        return digest if trim.digest_limit is None else digest.within(trim.digest_limit)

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
        """Return the boundary that applies whether or not a summary is ready.

        It comes from clearing cuts, from the policy unless that summarizes, and from turns that were already
        hidden without their summary.
        """
        layout = self.layout
        boundaries = [layout.boundary_of(cut) for cut in self.given.cuts if cut.clears]
        if self.policy.effective_strategy != "summarize":
            boundaries += [layout.by_turns, layout.boundary_in(trim)]
        return max([min(max(layout.after_turn(trim.skipped), trim.skipped_step), wanted), *boundaries])

    def _summary_size(self, boundary: Position) -> float:
        """Return the room that a boundary's summary takes: its own size if known, or else the target size."""
        if not self.budget or not self._summarizes(boundary):
            return 0
        known = boundary <= self.inherited_boundary and self._summary_before(self.inherited_boundary)
        tokens = known.tokens * self.state.calibration.scale if known else self.budget.summary
        return tokens + _SUMMARY_FRAME_TOKENS

    def _summarized(self, boundary: Position) -> Position:
        """Return the deepest boundary, up to this one, whose summary is written or in progress."""
        if self.policy.effective_strategy != "summarize":
            return Position(0)
        written, coming = self._end_of(self._summary_before(boundary)), self.given.summarizing
        if coming and coming < boundary:
            return max(written, min(boundary_after(self.given, self.given.history[coming].anchor), boundary))
        return written

    def _tokens(self, boundary: Position, trim: TrimState, summary: Summary | None, digest: Digest) -> int:
        framed = summary.tokens + _SUMMARY_FRAME_TOKENS if summary else 0
        return self.given.overhead + self.layout.tokens(boundary, trim) + framed + digest.tokens

    def _fits(self, boundary: Position, trim: TrimState, summary: Summary | None) -> bool:
        if not self.budget or not self.policy.auto_compact:
            return True
        tokens = self._tokens(boundary, trim, summary, self._digest(boundary, trim))
        return self.state.calibration.size(tokens) <= self.budget.limit
