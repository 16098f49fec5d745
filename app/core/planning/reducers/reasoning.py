"""Removing the reasoning from old replies."""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING

from msgspec.structs import replace

from app.core.history.chain import MessageMeta
from app.core.history.message import ParsedMessage
from app.core.planning.given import PlanInput
from app.core.planning.reducers.base import EXHAUST, Goal, Rewrite, Sent, Shortening
from app.core.planning.state import TrimState
from app.jsontext import Encoded

if TYPE_CHECKING:
    from app.core.planning.fit import Fit


def remove_old(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Remove the reasoning of old steps and old turns, the oldest first."""
    return _remove(fit, trim, goal, fit.old_replies_end)


def remove_recent(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Remove the reasoning of every step except the newest, the oldest first."""
    return _remove(fit, trim, goal, fit.newest_step)


def _remove(fit: Fit, trim: TrimState, goal: Goal, end: int) -> TrimState:
    if fit.given.signs_thinking:
        # Some models refuse an open tool loop that lacks its thinking.
        end = min(end, fit.turn_start)
    removed = goal.reach(lambda at: replace(trim, reasoning=at), trim.reasoning, end)
    # Measuring removed reasoning means reading the messages. If nothing is saved, the trim stays as it was,
    # so that later requests avoid that cost.
    return removed if goal is EXHAUST or goal.size(removed) < goal.size(trim) else trim


class RemovedReasoning(Shortening):
    """Removes reasoning. The stored totals do not count it separately, so it is measured from the bodies."""

    target = "reasoning"

    def __init__(self, given: PlanInput) -> None:
        super().__init__(given)
        self._totals: list[tuple[int, list[int]]] = []
        """The ranges measured so far, each as its start and its running totals."""

    def end(self, trim: TrimState) -> int:
        return trim.reasoning

    def saves(self, sent: Sent) -> int:
        position = sent.meta.position
        is_old = sent.meta.role == "assistant" and position < sent.trim.reasoning
        return self.saves_in(position, position + 1) if is_old else 0

    def saves_in(self, start: int, stop: int) -> int:
        for first, totals in self._totals:
            if first <= start and stop - first < len(totals):
                return totals[stop - first] - totals[start - first]
        totals = list(accumulate(map(self._tokens_in, *self.given.history.read(start, stop)), initial=0))
        self._totals.append((start, totals))
        return totals[-1]

    def _tokens_in(self, meta: MessageMeta, body: Encoded) -> int:
        if meta.role != "assistant" or not (b'"reasoning' in (data := bytes(body)) or b'"thinking' in data):
            return 0
        parts = self.given.parse(body).parts
        return sum([part.tokens for part in parts if part.kind == "reasoning" and not part.sealed])

    def rewriter(self, sent: Sent, message: ParsedMessage) -> Rewrite:
        return lambda part: ""
