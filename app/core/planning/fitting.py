"""Runs the reducers, and decides when a context is cut and how far.

Each cut invalidates the provider's prompt cache, so cuts are few and large.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial
from math import inf

from msgspec.structs import replace

from app.core.history.chain import NO_TURN
from app.core.planning.budget import Budget, Levels
from app.core.planning.fit import Fit
from app.core.planning.previous_reply import answered_turn
from app.core.planning.reducers import FORCED, LAST_RESORT, NOT_IN_VAIN, ROUTINE, omitted_messages
from app.core.planning.reducers.base import EXHAUST, Goal, Reducer
from app.core.planning.state import TrimState

# Steps come far more often than turns, so a cut among them has to make room for this many, if it can.
_STEPS_PER_CUT = 7
# However large the steps are, a cut never has to free more than this share of the limit.
_LARGEST_GAIN = 0.7
# In mid-turn, evicted content is restored only if the request then fits in this share of the limit. Otherwise
# it would be evicted and restored again with each step.
_ROOM_TO_RETURN = 0.8


def fitted(fit: Fit, trim: TrimState) -> TrimState | None:
    """Return the trim that brings a context within its budget, or None if it needs no change."""
    inherited, size = trim, fit.size(trim)
    lacks_previous = fit.layout.boundary_in(trim) >= fit.turn_start and trim.previous_turn != answered_turn(
        fit.given
    )
    if size <= fit.budget.high and not trim.has_evictions and not lacks_previous:
        return None
    fit = dataclasses.replace(fit, layout=fit.layout.after_cut())
    trim = replace(trim, previous_turn=answered_turn(fit.given))
    restored = _restored(fit, trim) if trim.has_evictions else trim
    changes_anyway = lacks_previous or restored != trim
    if changes_anyway:
        trim, size = restored, fit.size(restored)
    overflows = size > fit.budget.limit
    if overflows:
        trim = _made_room(fit, omitted_messages.omit_oversized(fit, trim), fit.budget.limit)
        changes_anyway, size = True, fit.size(trim)
    reduced = _reduced(fit, trim, size) or (trim if changes_anyway else None)
    if reduced and not _touches_previous_reply(fit, reduced):
        # The previous reply is sent unchanged anyway, so later requests need not read its turn.
        reduced = replace(reduced, previous_turn=NO_TURN)
    return reduced if overflows or reduced != inherited else None


def _touches_previous_reply(fit: Fit, trim: TrimState) -> bool:
    """Tell whether a trim hides, or may shorten, anything in the previous reply's turn."""
    start = fit.given.history.turn_start(trim.previous_turn)
    return max(fit.layout.boundary(trim), trim.shortened_before) > start


def next_cut(fit: Fit, trim: TrimState) -> float:
    """Return the size above which a context is next cut."""
    fit = dataclasses.replace(fit, layout=fit.layout.after_cut())
    return fit.budget.beside(fit.lasting(trim)).high


def _reduced(fit: Fit, trim: TrimState, size: float) -> TrimState | None:
    """Cut a context of this size down to the low level, or return None if the cut can wait."""
    budget = fit.budget.beside(fit.lasting(trim))
    if size <= budget.high:
        return None
    budget, least_gain = _allowing_for_steps(fit, budget)
    fit = dataclasses.replace(fit, budget=budget)
    goal = Goal(fit.size, budget.low)
    reduced = _run(ROUTINE, fit, trim, goal)
    gain = size - fit.size(reduced)
    if size <= budget.limit:
        return reduced if gain >= least_gain else None
    if size - gain <= budget.limit and (gain >= least_gain or not fit.has_steps):
        return reduced
    return _run(FORCED, fit, trim, goal)


def _allowing_for_steps(fit: Fit, budget: Budget) -> tuple[Budget, float]:
    """Return the budget for a cut, and the least that the cut has to free unless the window is full."""
    if not fit.has_steps or budget.is_early:
        return budget, budget.quarter
    gain = max(2 * budget.quarter, min(_STEPS_PER_CUT * fit.usual_step, _LARGEST_GAIN * budget.limit))
    low = min(budget.low, max(budget.limit - gain - fit.usual_step, budget.fixed))
    return dataclasses.replace(budget, by_window=Levels(budget.high, low)), gain


def _made_room(fit: Fit, trim: TrimState, limit: float) -> TrimState:
    """Apply the last-resort reducers that a request needs in order to fit.

    They are decided from the end of `LAST_RESORT` to its start, each on the assumption that all those before
    it have removed everything that they can. So nothing is removed if less valuable content could free the
    room, and content that could never fit causes no other evictions.
    """

    def smallest(count: int, trim: TrimState) -> float:
        # Evictions come first here, since they let the boundary move further.
        return fit.size(_run((*LAST_RESORT[:count], *FORCED), fit, trim, EXHAUST))

    if limit == inf or smallest(0, trim) <= limit:
        return trim
    can_fit = smallest(len(LAST_RESORT), trim) <= limit
    for rank, reducer in reversed(list(enumerate(LAST_RESORT))):
        goal = Goal(partial(smallest, rank), limit)
        if (can_fit or reducer not in NOT_IN_VAIN) and not goal.is_met(trim):
            trim = reducer(fit, trim, goal)
    return trim


def _restored(fit: Fit, trim: TrimState) -> TrimState:
    """Undo the evictions that are no longer needed."""
    limit = fit.budget.limit * (_ROOM_TO_RETURN if fit.has_steps else 1)
    needed = _made_room(fit, replace(trim, evicted_turns=(), evicted_items=(), digest_limit=None), limit)
    limits = (trim.digest_limit, needed.digest_limit)
    return replace(
        trim,
        evicted_turns=tuple(sorted(set(trim.evicted_turns) & set(needed.evicted_turns))),
        evicted_items=tuple(sorted(set(trim.evicted_items) & set(needed.evicted_items))),
        digest_limit=None if None in limits else max(filter(None, limits), default=0),
    )


def _run(reducers: Sequence[Reducer], fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    for reducer in reducers:
        if goal.is_met(trim):
            break
        trim = reducer(fit, trim, goal)
    return trim
