"""Cutting the middle out of tool results that the model has yet to read, and that do not fit whole."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from msgspec.structs import replace

from app.core.history.message import ParsedMessage, Part
from app.core.planning.reducers.base import EXHAUST, Goal, ListedShortening, Rewrite, Sent
from app.core.planning.state import Excerpt, Sizes, TrimState
from app.core.refs import ref_to
from app.core.shortening import attachment_note, fair_share, without_middle
from app.core.tokens import estimate

if TYPE_CHECKING:
    from app.core.planning.fit import Fit

_SHORTEST = 64


def truncate(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Fit the unread results into the room that is free, or else into half of what a cut can free."""
    history = fit.given.history
    unread = history.read(fit.unread, len(history))[0]
    sizes = {meta.position: meta.output_tokens for meta in unread if meta.role == "tool"}
    older = tuple(each for each in trim.truncated_results if each[0] < fit.unread)

    def cut_to(tokens: int) -> TrimState:
        longer = ((at, tokens) for at, size in sizes.items() if size > tokens)
        return replace(trim, truncated_results=(*older, *longer))

    if goal is EXHAUST:
        return cut_to(_SHORTEST)
    room = max(fit.budget.high - fit.size(cut_to(0)), (goal.target - goal.size(cut_to(0))) / 2)
    return cut_to(max(fair_share(list(sizes.values()), room / fit.calibration.scale), _SHORTEST))


def shrink_once_read(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Shrink the results of earlier turns that are already truncated to the shortest size."""
    sizes = ((at, _SHORTEST if at < fit.turn_start else tokens) for at, tokens in trim.truncated_results)
    return replace(trim, truncated_results=tuple(sizes))


class TruncatedResults(ListedShortening):
    target = "outputs"
    removes_attachments = True

    def listed(self, trim: TrimState) -> Sizes:
        return trim.truncated_results

    def saves(self, sent: Sent) -> int:
        stays = self.tokens_for(sent)
        notices = sum([each.tokens for each in _notices(sent)])
        return 0 if stays is None else max(sent.meta.output_tokens - stays - notices, 0)

    def rewriter(self, sent: Sent, message: ParsedMessage) -> Rewrite:
        ref, numbers = ref_to(sent.meta.id), itertools.count()
        sizes = [estimate(part.text) for part in message.parts if part.kind == "result"]
        share = fair_share(sizes, self.tokens_for(sent) or 0)

        def rewrite(part: Part) -> str | None:
            if part.kind == "media":
                return attachment_note(part.text, ref)
            number = next(numbers)
            notices = [each for each in _notices(sent) if each.number == number]
            output = without_middle(part.text[: notices[0].start] if notices else part.text, share, ref)
            texts = [output, *(part.text[each.start : each.stop] for each in notices)]
            return None if part.loads else "\n\n".join(texts)

        return rewrite


def _notices(sent: Sent) -> list[Excerpt]:
    return [each for each in sent.excerpts if each.stop is not None]
