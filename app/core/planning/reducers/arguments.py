"""Shortening the bulky arguments of calls, such as the text of a file that was written."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from app.core.history.message import ParsedMessage
from app.core.planning.reducers.base import Goal, Rewrite, Sent, Shortening
from app.core.planning.state import TrimState
from app.core.refs import ref_to
from app.core.shortening import shortened_arguments

if TYPE_CHECKING:
    from app.core.planning.fit import Fit


def shorten_old(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Shorten the arguments of calls in old steps and old turns, the oldest first."""
    return _shorten(trim, goal, fit.old_replies_end)


def shorten_recent(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Shorten the arguments of calls in every step except the newest, the oldest first."""
    return _shorten(trim, goal, fit.newest_step)


def shorten_newest(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Shorten the arguments of any call, including those in the newest step."""
    return _shorten(trim, goal, len(fit.given.history))


def _shorten(trim: TrimState, goal: Goal, end: int) -> TrimState:
    return goal.reach(lambda at: replace(trim, arguments=at), trim.arguments, end)


class ShortenedArguments(Shortening):
    target = "arguments"
    shortens_pieces = True

    def end(self, trim: TrimState) -> int:
        return trim.arguments

    def saves(self, sent: Sent) -> int:
        return 0 if sent.is_spared else max(sent.meta.argument_tokens - sent.excerpt_tokens, 0)

    def saves_in(self, start: int, stop: int) -> int:
        history = self.given.history
        return history[stop - 1].total_argument_tokens - history[start - 1].total_argument_tokens

    def rewriter(self, sent: Sent, message: ParsedMessage) -> Rewrite:
        calls, ref = [part.text for part in message.parts if part.kind == "call"], ref_to(sent.meta.id)
        numbers = {each.number for each in sent.excerpts}
        spared = [text for number, text in enumerate(calls) if number in numbers]
        return lambda part: None if part.text in spared else shortened_arguments(part.text, ref)
