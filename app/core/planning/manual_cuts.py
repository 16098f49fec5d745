"""What a manual cut would hide, and whether one can be undone."""

import dataclasses

from app.core.cuts import ManualCut
from app.core.planning import planner
from app.core.planning.plan import Plan
from app.errors import Conflict, Invalid


def propose(plan: Plan, keep_turns: int, focus: str | None, now: float) -> ManualCut:
    """Make the cut that leaves so many turns. Raises Conflict if it would hide nothing more."""
    given = plan.input
    history, policy = given.history, given.policy
    summarizes = policy.effective_strategy == "summarize"
    if focus and not summarizes:
        raise Invalid(
            "focus", "needs a summary, which takes the `summarize` strategy and a `summarizer_model`"
        )
    through = min(history.last.turn - keep_turns, given.current - 1)
    cut = ManualCut(
        id=0,
        anchor=history.turn_end(max(through, 0)).anchor,
        strategy=policy.effective_strategy,
        opening=policy.opening,
        status="summarizing" if summarizes else "done",
        hidden_turns=0,
        newly_hidden_turns=0,
        focus=focus,
        error=None,
        created_at=now,
    )
    # Turns that wait for a summary which nobody is writing are still sent, so a cut can take them.
    settled = given.summarizing or plan.pending_cut
    boundary, before = (
        (plan.wanted, plan.eventually_hidden) if settled else (plan.boundary, plan.hidden_turns)
    )
    hidden = 0
    if cut.anchor.position >= boundary:
        hidden = planner.plan(dataclasses.replace(given, cuts=[*given.cuts, cut])).eventually_hidden
    if hidden <= before:
        raise Conflict("That would hide no turn that is not hidden already.", code="nothing_to_compact")
    return dataclasses.replace(cut, hidden_turns=hidden, newly_hidden_turns=hidden - before)


def undoable(plan: Plan) -> ManualCut | None:
    """Give the newest manual cut, if it is still summarizing or the context would hold more without it."""
    if not plan.input.cuts:
        return None
    *earlier, newest = plan.input.cuts
    if newest.status == "summarizing":
        return newest
    without = planner.plan(dataclasses.replace(plan.input, cuts=earlier))
    return newest if without.eventually_hidden < plan.eventually_hidden else None
