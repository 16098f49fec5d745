"""Clearing tool outputs that the model has read. A note replaces each, so calls and results stay paired."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from msgspec.structs import replace

from app.core import shortening
from app.core.history.message import ParsedMessage, Part
from app.core.planning.reducers.base import Goal, Rewrite, Sent, Shortening
from app.core.planning.state import TrimState
from app.core.refs import ref_to
from app.core.shortening import REF_TOKENS

if TYPE_CHECKING:
    from app.core.planning.fit import Fit


def clear_old(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Clear the oldest outputs that the model has read, unless `keep_tool_results` protects them."""
    if fit.given.policy.keep_tool_results is None:
        return trim
    return _clear(trim, goal, min(fit.first_protected, fit.unread))


def clear_recent(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Clear the protected outputs too. If `keep_tool_results` is None, do nothing: turns are hidden first."""
    return trim if fit.given.policy.keep_tool_results is None else clear_all_read(fit, trim, goal)


def clear_all_read(fit: Fit, trim: TrimState, goal: Goal) -> TrimState:
    """Clear any output that the model has read, the oldest first, whatever the policy says."""
    return _clear(trim, goal, fit.unread)


def _clear(trim: TrimState, goal: Goal, end: int) -> TrimState:
    return goal.reach(lambda at: replace(trim, outputs=at), trim.outputs, end)


class ClearedOutputs(Shortening):
    target = "outputs"
    removes_attachments = shortens_pieces = True

    def end(self, trim: TrimState) -> int:
        return trim.outputs

    def applies(self, sent: Sent) -> bool:
        return not sent.is_spared and sent.meta.output_tokens - sent.excerpt_tokens > REF_TOKENS

    def saves(self, sent: Sent) -> int:
        position = sent.meta.position
        return max(self.saves_in(position, position + 1) - sent.excerpt_tokens, 0)

    def saves_in(self, start: int, stop: int) -> int:
        before, last = self.given.history[start - 1], self.given.history[stop - 1]
        refs = REF_TOKENS * (last.total_results - before.total_results)
        return max(last.total_output_tokens - before.total_output_tokens - refs, 0)

    def rewriter(self, sent: Sent, message: ParsedMessage) -> Rewrite:
        ref, numbers = ref_to(sent.meta.id), itertools.count()

        def rewrite(part: Part) -> str | None:
            number = next(numbers) if part.kind == "result" else None
            excerpts = [each for each in sent.excerpts if each.number == number]
            if any(each.stop is None for each in excerpts):
                return None
            if excerpts or part.media:
                notices = [part.text[each.start : each.stop] for each in excerpts]
                return "\n\n".join([shortening.cleared_note(ref), *notices])
            return shortening.cleared_output(part.text, ref)

        return rewrite
