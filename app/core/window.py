"""Choosing a model's window from the known figures, and finding the window in an overflow error."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

WindowSource = Literal["policy", "upstream", "overflow", "table"]
# The factor within which a figure counts as close to the size of the request that was refused.
_CLOSE_FACTOR = 2.5


class Window(NamedTuple):
    tokens: int | None = None
    source: WindowSource | None = None


class StatedWindow(NamedTuple):
    """What an upstream has said of a model's window."""

    listed: int | None = None
    learned: int | None = None
    """The window that was learned from an overflow error."""


def choose_window(
    by_policy: int | None, stated: Callable[[], StatedWindow], tabled: Callable[[], int | None]
) -> Window:
    """Return the first window that is known. The later sources cost more, so they are read lazily."""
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
    """The figures that are worded as a limit, with the most reliable wording first."""
    figures: tuple[int, ...] = ()


class Refusal(NamedTuple):
    """An overflow error, with the estimates for the request that it answered."""

    overflow: Overflow
    prompt: float
    reply_cap: int = 0

    def stated_size(self, limit: int) -> int | None:
        """Return the figure in the error that is the request's size, assuming that `limit` is the limit."""
        sizes = [figure for figure in self.overflow.figures if figure != limit]
        # Some providers include the room for the reply in the size, and others state it separately.
        over = [size for size in sizes if size + self.reply_cap > limit and size > self.prompt / 4]
        return min(over, key=lambda size: abs(size - self.prompt), default=None)


def stated_limit(refusals: Sequence[Refusal], accepted: int = 0) -> int | None:
    """Return the window that a request's refusals state, if the evidence for it is good.

    `accepted` is the size of a prompt that the model accepted before. If no limit is returned, the request is
    cut by a fraction of its size, which is safe. A wrong limit would hide most of a conversation, and the
    success of the smaller request would then seem to confirm it.
    """
    last = refusals[-1]
    for limit in sorted(last.overflow.limits, key=lambda figure: not is_round(figure)):
        # A limit stays the same while the request shrinks. A size or an excess does not.
        earlier = [limit in each.overflow.figures for each in refusals[:-1] if each.overflow.limits]
        if not all(earlier):
            continue
        if (earlier or limit >= accepted) and _is_plausible_limit(limit, last, repeated=bool(earlier)):
            return limit
    return None


def _is_plausible_limit(limit: int, refusal: Refusal, repeated: bool) -> bool:
    if size := refusal.stated_size(limit):
        # If the size minus this figure is round, then that is the window, and this figure is only the excess.
        return is_round(limit) or (_CLOSE_FACTOR * limit >= size and not is_round(size - limit))
    sent = refusal.prompt + refusal.reply_cap
    return (
        is_round(limit)
        and limit <= _CLOSE_FACTOR * sent
        and (repeated or _CLOSE_FACTOR * limit >= refusal.prompt)
    )


def is_round(figure: int) -> bool:
    """Tell whether a figure looks chosen by a person, as a window is, rather than counted."""
    return not figure % 100 or not figure % 64 or figure % 1024 in (1, 1023)
