"""Derives a plan's starting state from the previous exchange, and its budget from that state."""

from collections.abc import Callable, Sequence
from math import inf

from msgspec.structs import replace

from app.core.planning.budget import Budget, cut_early, reply_room, share_out
from app.core.planning.forms import Span, span_at
from app.core.planning.given import PlanInput
from app.core.planning.state import CarriedState, TrimState

# The share of a refused request that its retry may fill, when the error gives no figure that explains it.
_RETRY_SHARES = (0.75, 0.6, 0.5)
OVERFLOW_RETRIES = len(_RETRY_SHARES)
# A client compacts by the last request's size plus the step since, so the cut has to leave room for a step.
_BEFORE_THE_CLIENT = 0.85


def carry_over(given: PlanInput) -> CarriedState:
    """Return the inherited state, updated for this request.

    What was decided for another policy or window is reset. After an overflow error, the state records the
    limit that the error stated, or a ceiling below the size that was refused.
    """
    state, refusal = given.state, given.refused
    fingerprint = f"{given.policy.fingerprint}:{given.window}"
    if state.fingerprint != fingerprint:
        # The fingerprint is empty if the model has changed, and the old attachment limits then do not apply.
        allowance = state.allowance if state.fingerprint else None
        last_cut = replace(state.last_cut, digest_room=0)
        state = replace(state, fingerprint=fingerprint, trim=TrimState(), stated_limit=None, ceiling=None)
        state = replace(state, allowance=allowance, last_cut=last_cut)
    if dropped := given.history.rewording.dropped:
        state = _only(state, lambda position: position not in dropped)
    if given.allowance:
        state = replace(state, allowance=given.allowance)
    if not refusal:
        return state
    limit = refusal.stated_limit or state.stated_limit
    limit_explains_it = limit and state.calibration.size(refusal.tokens) > limit - reply_room(
        limit, given.reply_cap
    )
    if limit_explains_it and refusal.number == 0:
        return replace(state, stated_limit=limit)
    movable = refusal.tokens - given.overhead
    ceiling = given.overhead + int(movable * _RETRY_SHARES[refusal.number])
    return replace(state, stated_limit=limit, ceiling=ceiling)


def budget_for(given: PlanInput, state: CarriedState) -> Budget | None:
    """Return the tightest of the budgets that the window and earlier refusals allow."""
    size = state.calibration.size
    budgets = []
    if window := min(filter(None, [given.window, state.stated_limit]), default=None):
        reply = reply_room(window, given.reply_cap)
        budgets.append(share_out(given.policy, window - reply, reply, size(given.overhead)))
    if state.ceiling:
        budgets.append(share_out(given.policy, size(state.ceiling), 0, size(given.overhead)))
    budget = min(budgets, key=lambda budget: budget.limit, default=None)
    threshold = min(
        given.policy.compact_at_tokens or given.client.compacts_at * _BEFORE_THE_CLIENT,
        (window or inf) * given.client.compacts_at_share * _BEFORE_THE_CLIENT,
    )
    return cut_early(budget, given.policy, threshold, size(given.overhead)) if threshold < inf else budget


def pruned(state: CarriedState, spans: Sequence[Span]) -> CarriedState:
    """Remove the state's entries for messages that are no longer sent, so that it stays small."""
    return _only(state, lambda position: span_at(spans, position) is not None)


def _only(state: CarriedState, is_sent: Callable[[int], bool]) -> CarriedState:
    trim, calibration = state.trim, state.calibration
    surcharges = tuple(each for each in calibration.surcharges if is_sent(each[0]))
    return replace(state, trim=trim.among(is_sent), calibration=replace(calibration, surcharges=surcharges))
