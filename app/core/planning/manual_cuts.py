"""What a manual cut would hide, and whether one can be undone."""

import dataclasses
from typing import NamedTuple

from app.core.cuts import ManualCut
from app.core.history import steps
from app.core.history.chain import Anchor, Position
from app.core.planning import cut_points, planner
from app.core.planning.given import PlanInput
from app.core.planning.plan import Plan
from app.errors import Conflict, Invalid


class Ask(NamedTuple):
    """A request for a manual cut: how many turns or steps to keep, and what a summary should focus on."""

    keep_turns: int = 0
    keep_steps: int | None = None
    focus: str | None = None


def propose(plan: Plan, ask: Ask, now: float) -> ManualCut:
    """Build the cut that a request asks for, without storing it. Raises Conflict if it hides nothing new."""
    given = plan.input
    policy = given.policy
    summarizes = policy.effective_strategy == "summarize"
    if ask.focus and not summarizes:
        raise Invalid(
            "focus", "needs a summary, which takes the `summarize` strategy and a `summarizer_model`"
        )
    anchor, hidden_steps = _place(given, ask)
    cut = ManualCut(
        id=0,
        anchor=anchor,
        strategy=policy.effective_strategy,
        opening=policy.opening,
        status="summarizing" if summarizes else "done",
        hidden_turns=0,
        newly_hidden_turns=0,
        focus=ask.focus,
        error=None,
        created_at=now,
        hidden_steps=hidden_steps,
    )
    # If no summary is being written, the turns that wait for one are still sent, so a cut can hide them.
    summary_is_coming = given.summarizing or plan.pending_cut
    boundary, before = (
        (plan.wanted, plan.eventually_hidden) if summary_is_coming else (plan.boundary, plan.hidden_turns)
    )
    after = None
    if cut.anchor.position >= boundary:
        after = planner.plan(dataclasses.replace(given, cuts=[*given.cuts, cut]))
    hidden = after.eventually_hidden if after else 0
    if hidden <= before and not (after and _hides_more_steps(after, boundary)):
        raise Conflict("That would hide nothing that is not hidden already.", code="nothing_to_compact")
    return dataclasses.replace(cut, hidden_turns=hidden, newly_hidden_turns=max(hidden - before, 0))


def _place(given: PlanInput, ask: Ask) -> tuple[Anchor, int]:
    """Return a cut's anchor, and how many steps of the anchor's turn it hides (0 for a cut between turns)."""
    history, turn = given.history, given.history.last.turn
    if ask.keep_steps is None:
        return history.turn_end(max(min(turn - ask.keep_turns, given.current - 1), 0)).anchor, 0
    if ask.keep_turns > 1:
        raise Invalid("keep_steps", "cuts inside the last turn, so no turn before that one can be left")
    first, boundary = steps.lead_end(history, turn), len(history)
    for _ in range(ask.keep_steps):
        if boundary <= first:
            break
        boundary = cut_points.at_or_before(given, boundary - 1)
    if boundary <= first:
        return history.turn_end(turn - 1).anchor, 0
    return history[boundary - 1].anchor, steps.count_steps(history, given.parse, first, boundary)


def _hides_more_steps(plan: Plan, boundary: Position) -> bool:
    """Tell whether a plan will hide steps that lie after a boundary. A pin on their turn keeps them."""
    given, turn = plan.input, plan.input.turn_at(plan.wanted)
    pinned = given.keeps_pinned(turn, plan.state.trim)
    return plan.wanted > max(boundary, given.history.turn_start(turn)) and not pinned


def undoable(plan: Plan) -> ManualCut | None:
    """Return the newest manual cut, if it is still summarizing or the context would hold more without it."""
    if not plan.input.cuts:
        return None
    *earlier, newest = plan.input.cuts
    if newest.status == "summarizing":
        return newest
    without = planner.plan(dataclasses.replace(plan.input, cuts=earlier))
    hides = without.eventually_hidden < plan.eventually_hidden or _hides_more_steps(plan, without.wanted)
    return newest if hides else None
