"""Moving the boundary, which hides turns and steps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from app.core.history import steps
from app.core.history.chain import Position
from app.core.planning import cut_points
from app.core.planning.reducers.base import Goal
from app.core.planning.state import TrimState
from app.core.shortening import NOTE_TOKENS

if TYPE_CHECKING:
    from app.core.planning.fit import Fit


def hide_old_turns(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Hide the oldest turns, except for those that `keep_turns` protects."""
    first_kept = fit.given.current - (fit.given.policy.keep_turns or 0)
    return _advance(fit, trim, goal, fit.given.history.turn_start(first_kept))


def hide_recent_turns(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Hide the oldest turns, including those that `keep_turns` protects, up to the current one."""
    return _advance(fit, trim, goal, fit.turn_start)


def hide_old_steps(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Hide the current turn's old steps, unless `keep_turns` protects a turn that is still sent."""
    if fit.given.policy.keep_turns and fit.layout.boundary(trim) < fit.turn_start:
        return trim
    return _hide_steps(fit, trim, goal, fit.old_steps_end, fit.budget.middle)


def hide_recent_steps(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Hide the current turn's steps, except for the newest."""
    return _hide_steps(fit, trim, goal, fit.newest_step, fit.budget.low + fit.budget.quarter)


def hide_newest_step(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Hide every step of the current turn, including the newest."""
    history = fit.given.history
    is_open = fit.has_steps and fit.given.current == history.last.turn
    return fit.layout.cut_to(trim, Position(len(history))) if is_open else trim


def _hide_steps(fit: Fit, trim: TrimState, goal: Goal, end: int, enough: float) -> TrimState:
    """Hide steps of the current turn, unless the context is small enough with them."""
    if not fit.has_steps:
        return trim
    hidden, size, budget = _advance(fit, trim, goal, end), goal.size(trim), fit.budget
    if size >= budget.limit:
        return hidden
    freed = size - goal.size(hidden)
    if fit.digest_room or budget.is_early:
        # Freeing less than half of a usual step would seldom delay the next cut.
        return hidden if freed >= fit.usual_step / 2 or size > budget.high else trim
    # With no work log, steps whose outputs are cleared are the only record of what was done.
    return hidden if size > enough and freed >= max(budget.quarter, fit.usual_step) else trim


def _advance(fit: Fit, trim: TrimState, goal: Goal, end: int) -> TrimState:
    """Move the boundary just far enough to meet the goal, but not past `end`."""
    layout, start = fit.layout, fit.layout.boundary(trim)
    if end <= start:
        return trim
    previous = layout.previous_reply(trim)
    if previous and any(item.key in trim.evicted_items for item in previous):
        previous = None

    def cut_at(position: int) -> TrimState:
        point = cut_points.at_or_before(fit.given, position)
        if previous and point <= fit.turn_start:
            # The previous reply is sent anyway, so the boundary passes it only to hide later steps.
            point = cut_points.at_or_before(fit.given, min(point, previous.reply.position))
        turn = fit.given.turn_at(point)
        if layout.is_inside_turn(point) and not _is_divisible(fit, trim, turn, point):
            point = fit.given.history.turn_start(turn)
        return layout.cut_to(trim, point) if point > start else trim

    # A boundary whose summary is already prepared is preferred to the exact one, if it frees enough.
    if fit.given.policy.effective_strategy == "summarize":
        deep = goal._replace(target=goal.target / 2).reach(cut_at, start, end)
        prepared = fit.summarized(layout.boundary(deep))
        if prepared > start and goal.size(cut_at(prepared)) <= fit.budget.middle:
            return cut_at(prepared)
    return goal.reach(cut_at, start, end)


def _is_divisible(fit: Fit, trim: TrimState, turn: int, point: Position) -> bool:
    """Tell whether a cut may fall at a point inside a turn. A small old turn is only hidden whole."""
    given, layout, history = fit.given, fit.layout, fit.given.history
    start, stop = history.turn_start(turn), history.turn_start(turn + 1)
    if given.keeps_pinned(turn, trim):
        return False
    if turn == given.current or start < layout.boundary(trim):
        return True
    if turn == trim.previous_turn:
        return layout.range_tokens(trim, steps.lead_end(history, turn), point) > 2 * NOTE_TOKENS
    return fit.calibration.scale * layout.range_tokens(trim, start, stop) > fit.budget.low - fit.budget.fixed
