"""Evicting what cuts normally keep, for as long as a request cannot fit with it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from app.core.history.chain import Turn
from app.core.planning.reducers.base import Goal
from app.core.planning.state import StandingItem, TrimState

if TYPE_CHECKING:
    from app.core.planning.fit import Fit

Candidate = Turn | str
"""A kept turn, or the key of a standing item or an insert."""
# The digest shrinks by eighths of its room, so that its text stays the same over several requests.
_DIGEST_PARTS = 8


def limit_digest(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Limit the digest's size just enough to meet the goal."""
    if not fit.digest_tokens:
        return trim

    def without(parts: int) -> TrimState:
        return replace(trim, digest_limit=fit.digest_room * (_DIGEST_PARTS - parts) // _DIGEST_PARTS)

    return goal.reach(without, 0, _DIGEST_PARTS)


def evict_openings(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Evict the turns before the current one that are kept without a pin, the largest first."""
    turns = [turn for turn in fit.layout.kept(fit.turn_start, trim) if turn not in fit.given.pinned]
    return _evict(trim, goal, _largest_first(_turn_sizes(fit, turns)))


def evict_previous_reply(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Evict the question, and then the reply."""
    return _evict(trim, goal, [item.key for item in fit.layout.previous_reply(trim) or ()])


def evict_pins(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Evict pinned turns and pinned messages, the largest first."""
    messages = [item for item in fit.layout.standing(trim) if item.kind == "pin"]
    return _evict(trim, goal, _largest_first(_turn_sizes(fit, sorted(fit.given.pinned)) | _sizes(messages)))


def evict_standing(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Evict standing context and working state. An open call stays, since its result needs it."""
    items = [item for item in fit.layout.standing(trim) if item.kind not in ("pin", "previous_reply")]
    sizes = _sizes(item for item in items if not item.open_call)
    sizes |= {key: insert.tokens for key, insert in fit.layout.inserts(trim).items()}
    return _evict(trim, goal, _largest_first(sizes))


def _evict(trim: TrimState, goal: Goal, candidates: Sequence[Candidate]) -> TrimState:
    """Evict candidates in order, and only as many as the goal needs."""

    def evicting(count: int) -> TrimState:
        turns = {*trim.evicted_turns, *(each for each in candidates[:count] if not isinstance(each, str))}
        keys = {*trim.evicted_items, *(each for each in candidates[:count] if isinstance(each, str))}
        return replace(trim, evicted_turns=tuple(sorted(turns)), evicted_items=tuple(sorted(keys)))

    return goal.reach(evicting, 0, len(candidates))


def _largest_first(sizes: dict[Candidate, int]) -> list[Candidate]:
    """Order candidates by size, so that a large one does not push out the others. Ties keep their order."""
    return sorted(sizes, key=lambda each: -sizes[each])


def _sizes(items: Iterable[StandingItem]) -> dict[Candidate, int]:
    return {item.key: item.tokens for item in items}


def _turn_sizes(fit: Fit, turns: Iterable[Turn]) -> dict[Candidate, int]:
    end_of = fit.given.history.turn_end
    return {turn: end_of(turn).total_tokens - end_of(turn - 1).total_tokens for turn in turns}
