"""Choosing among the figures that are known for a model's window."""

from collections.abc import Callable
from typing import Literal, NamedTuple

WindowSource = Literal["policy", "upstream", "overflow", "table"]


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
