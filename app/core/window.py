"""Choosing among the figures that are known for a model's window, and judging those in an error."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

WindowSource = Literal["policy", "upstream", "overflow", "table"]
# The factor within which a figure counts as close to the size of the request that was refused.
_NEAR = 2.5


class Window(NamedTuple):
    tokens: int | None = None
    source: WindowSource | None = None


class StatedWindow(NamedTuple):
    """What an upstream has said of a model's window."""

    listed: int | None = None
    learned: int | None = None
    """From an overflow error."""


def choose_window(
    by_policy: int | None, stated: Callable[[], StatedWindow], tabled: Callable[[], int | None]
) -> Window:
    """Take the first figure that is known. The later ones cost more, so they are looked up only in need."""
    if by_policy:
        return Window(by_policy, "policy")
    listed, learned = stated()
    if learned:
        return Window(learned, "overflow")
    if listed:
        return Window(listed, "upstream")
    return Window(tokens, "table") if (tokens := tabled()) else Window()


class Overflow(NamedTuple):
    """The figures in an overflow error. Any of them may be a size, an excess or an error code."""

    limits: tuple[int, ...] = ()
    """Those that are worded as a limit, the most telling first."""
    figures: tuple[int, ...] = ()


class Refusal(NamedTuple):
    """An overflow error, with the estimates for the request that it answered."""

    overflow: Overflow
    prompt: float
    reply_cap: int = 0

    def stated_size(self, limit: int) -> int | None:
        """Find the figure that tells how large the request was, if this one is the limit."""
        sizes = [figure for figure in self.overflow.figures if figure != limit]
        # Some count the reply's room in, and some state it apart.
        over = [size for size in sizes if size + self.reply_cap > limit and size > self.prompt / 4]
        return min(over, key=lambda size: abs(size - self.prompt), default=None)


def stated_limit(refusals: Sequence[Refusal], accepted: int = 0) -> int | None:
    """Return the window that a request's refusals show, if they are good evidence for one.

    `accepted` is the size of a prompt that the model took before. Without a limit the request is cut by a
    share, which is safe. A wrong limit would hide most of a conversation, and then seem confirmed.
    """
    last = refusals[-1]
    for limit in sorted(last.overflow.limits, key=lambda figure: not is_round(figure)):
        # A limit stays the same while the request shrinks. A size or an excess does not.
        earlier = [limit in each.overflow.figures for each in refusals[:-1] if each.overflow.limits]
        if not all(earlier):
            continue
        if (earlier or limit >= accepted) and _is_borne_out(limit, last, repeated=bool(earlier)):
            return limit
    return None


def _is_borne_out(limit: int, refusal: Refusal, repeated: bool) -> bool:
    if size := refusal.stated_size(limit):
        # What leaves a round figure when it is taken from the size is the excess.
        return is_round(limit) or (_NEAR * limit >= size and not is_round(size - limit))
    sent = refusal.prompt + refusal.reply_cap
    return is_round(limit) and limit <= _NEAR * sent and (repeated or _NEAR * limit >= refusal.prompt)


def is_round(figure: int) -> bool:
    """Tell a figure that someone chose, as windows are, from one that was counted."""
    return not figure % 100 or not figure % 64 or figure % 1024 in (1, 1023)
