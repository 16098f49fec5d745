"""Cutting the middle out of a previous reply, or its question, that takes over a third of the budget."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

from msgspec.structs import replace

from app.core.history.message import ParsedMessage
from app.core.planning.reducers.base import Goal, ListedShortening, Rewrite, Sent
from app.core.planning.state import Sizes, TrimState
from app.core.refs import ref_to
from app.core.shortening import NOTE_TOKENS, fair_share, without_middle
from app.core.tokens import estimate

if TYPE_CHECKING:
    from app.core.planning.fit import Fit


def truncate(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Truncate the previous reply and its question to a third of the limit each, whatever the goal."""
    third, previous = fit.budget.limit / 3 / fit.calibration.scale, fit.layout.previous_reply(trim)
    long = [item for item in previous or () if item.tokens > third]
    if not long or third == inf:
        return trim
    # A message that also holds rules, a plan or a pin stays whole.
    others = [item for item in fit.layout.standing(trim) if item.kind != "previous_reply"]
    spared = {piece.position for item in others for piece in item.pieces}
    saved = dict(trim.truncated_texts)
    for item in long:
        messages = fit.given.history.pick({piece.position for piece in item.pieces} - spared)
        sizes = {meta.position: sum(_text_sizes(fit.given.parse(body))) for meta, body in messages}
        share = fair_share(list(sizes.values()), third)
        saved = {at: size - share for at, size in sizes.items() if size - share > NOTE_TOKENS} | saved
    return replace(trim, truncated_texts=tuple(sorted(saved.items())))


class TruncatedTexts(ListedShortening):
    target = "text"

    def listed(self, trim: TrimState) -> Sizes:
        return trim.truncated_texts

    def rewriter(self, sent: Sent, message: ParsedMessage) -> Rewrite:
        sizes = _text_sizes(message)
        share = fair_share(sizes, sum(sizes) - self.saves(sent))
        return lambda part: without_middle(part.text, share, ref_to(sent.meta.id))


def _text_sizes(message: ParsedMessage) -> list[int]:
    return [estimate(part.text) for part in message.parts if part.kind == "text"]
