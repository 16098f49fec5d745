"""Divides a model's window among the reply, recall, the summary and the messages."""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from app.core.policy import Policy

_DEFAULT_REPLY = 1024
_SHORTEST_SUMMARY = 64


class Levels(NamedTuple):
    """The size above which a context is cut, and the size that the cut aims for."""

    high: float
    low: float


_NEVER = Levels(inf, inf)


@dataclass(frozen=True, slots=True)
class Budget:
    """Sizes in the upstream's tokens. The limit and the levels include instructions and tool definitions."""

    limit: float
    """Above this, the request does not fit at all. It is infinite if the window is unknown."""
    by_window: Levels
    recall: float
    """The room reserved for recalled passages, in addition to `limit`."""
    summary: int
    """The target length of a summary."""
    fixed: float
    """The size of the instructions and tool definitions."""
    by_tokens: Levels = _NEVER
    """The levels that `compact_at_tokens` sets."""

    @property
    def is_early(self) -> bool:
        """Whether `compact_at_tokens` cuts before the window would."""
        return self.by_tokens.high < self.by_window.high

    @property
    def high(self) -> float:
        """The size above which the context is cut."""
        return min(self.by_tokens.high, self.by_window.high)

    @property
    def low(self) -> float:
        """The size that a cut aims for."""
        return self.by_tokens.low if self.is_early else self.by_window.low

    @property
    def middle(self) -> float:
        return (self.high + self.low) / 2

    @property
    def quarter(self) -> float:
        """A quarter of what a full cut frees."""
        return (self.high - self.low) / 4

    def beside(self, lasting: float) -> "Budget":
        """Raise the levels to allow for `lasting` tokens that no cut removes.

        Otherwise a cut could leave the context above the high level, and every request would cause one.
        """
        by_window, by_tokens = self.by_window, self.by_tokens
        if self.limit < inf:
            taken = min(lasting / max(self.limit - self.fixed, 1), 1)
            by_window = Levels(*(size + (self.limit - size) * taken for size in by_window))
        if by_tokens.high < inf:
            low = max(by_tokens.low, self.fixed + lasting + by_tokens.low / 4)
            by_tokens = Levels(max(by_tokens.high, low + (by_tokens.high - by_tokens.low) / 4), low)
        return replace(self, by_window=by_window, by_tokens=by_tokens)

    def lowered(self, tokens: float) -> "Budget":
        """Return the budget with all its levels lowered by a number of tokens, and the same limit."""
        by_window, by_tokens = (
            Levels(high - tokens, low - tokens) for high, low in (self.by_window, self.by_tokens)
        )
        return replace(self, by_window=by_window, by_tokens=by_tokens)


def reply_room(window: int, reply_cap: int | None) -> float:
    """Return the part of the window that is left free for the reply."""
    return min(reply_cap or _DEFAULT_REPLY, window / 4)


def share_out(policy: Policy, room: float, reply: float, fixed: float) -> Budget:
    """Make the budget for `room`, which is the window without the `reply` tokens reserved for the reply.

    `fixed` is the size of the instructions and tool definitions, which are never cut.
    """
    recall = min(policy.recall_tokens, max(room - fixed, 0) * 0.75)
    limit = room - recall
    high, low = limit * policy.compact_at, limit * policy.compact_to
    if fixed > high - (high - low) / 4:
        # The instructions nearly reach the high level, so every turn would cause a cut. The policy's shares
        # apply instead to the room that they leave, and the reply's room shrinks in proportion.
        left = max(limit - fixed, (limit + reply - fixed) * 0.75, 0)
        limit, high, low = fixed + left, fixed + left * policy.compact_at, fixed + left * policy.compact_to
    # Long instructions must still leave room for some recent turns.
    low = max(low, fixed + (high - fixed) * policy.compact_to / 2)
    return Budget(limit, Levels(high, low), recall, _summary_tokens(policy, low - fixed), fixed)


def cut_early(budget: Budget | None, policy: Policy, threshold: float, fixed: float) -> Budget:
    """Add the levels for an early cut at `threshold` tokens. The budget's limit does not change."""
    levels = Levels(threshold, threshold * policy.compact_to / policy.compact_at)
    budget = budget or Budget(inf, _NEVER, policy.recall_tokens, policy.summary_tokens, fixed)
    summary = min(budget.summary, _summary_tokens(policy, levels.low))
    return replace(budget, by_tokens=levels, summary=summary)


def _summary_tokens(policy: Policy, room: float) -> int:
    return min(policy.summary_tokens, max(int(room / 2), _SHORTEST_SUMMARY))
