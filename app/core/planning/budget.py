"""How a window is shared out."""

from dataclasses import dataclass, replace

from app.core.policy import Policy

_DEFAULT_REPLY = 1024
_SHORTEST_SUMMARY = 64


@dataclass(frozen=True, slots=True)
class Budget:
    """Sizes in the upstream's tokens. The first three include instructions and tool definitions."""

    limit: float
    """Above this, the request does not fit at all."""
    high: float
    """Above this, the context is cut."""
    low: float
    """What a cut aims for."""
    recall: float
    summary: int
    fixed: float
    """The size of the instructions and tool definitions."""

    @property
    def middle(self) -> float:
        return (self.high + self.low) / 2

    @property
    def quarter(self) -> float:
        """A quarter of what a full cut frees."""
        return (self.high - self.low) / 4

    def beside(self, lasting: float) -> "Budget":
        """Take what outlasts a cut off the budget first, so that the shares apply to the rest."""
        taken = min(lasting / max(self.limit - self.fixed, 1), 1)
        high, low = (size + (self.limit - size) * taken for size in (self.high, self.low))
        return replace(self, high=high, low=low)


def reply_room(window: int, reply_cap: int | None) -> float:
    """Give the part of the window that is left free for the reply."""
    return min(reply_cap or _DEFAULT_REPLY, window / 4)


def share_out(policy: Policy, room: float, reply: float, fixed: float) -> Budget:
    """Divide the `room` left beside the `reply`. `fixed` is the size of what is never cut."""
    recall = min(policy.recall_tokens, max(room - fixed, 0) * 0.75)
    limit = room - recall
    high, low = limit * policy.compact_at, limit * policy.compact_to
    if fixed > high - (high - low) / 4:
        # Shares of the whole would cut on every turn. They apply to what the instructions leave,
        # and the reply's room shrinks in proportion.
        left = max(limit - fixed, (limit + reply - fixed) * 0.75, 0)
        limit, high, low = fixed + left, fixed + left * policy.compact_at, fixed + left * policy.compact_to
    # Long instructions must not make a cut take the very turn that the user is replying to.
    low = max(low, fixed + (high - fixed) * policy.compact_to / 2)
    summary = min(policy.summary_tokens, max(int((low - fixed) / 2), _SHORTEST_SUMMARY))
    return Budget(limit, high, low, recall, summary, fixed)
