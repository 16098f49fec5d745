"""Tells how much of a range of messages a plan sends. Everything that reports this to users reads it here."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal

from app.core.history.chain import MessageMeta
from app.core.planning.forms import Form
from app.core.planning.plan import Plan
from app.lazy import cached_property

Extent = Literal["whole", "shortened", "part", "digest", "none"]
"""How much of a range is sent.

`whole`: all of it, unchanged. `shortened`: all of it, with something shortened. `part`: only some of it.
`digest`: only what the digest says of it. `none`: nothing.
"""


class Coverage:
    """An index of the messages that one plan sends, which answers questions about ranges of positions."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._starts = [span.start for span in plan.spans]
        self._sums = [0, *accumulate(span.stop - span.start for span in plan.spans)]
        self._pieces = sorted(plan.kept_as)

    def extent(self, start: int, stop: int) -> Extent:
        """Tell how much of a range of positions is sent."""
        dropped = self._plan.input.history.rewording.dropped
        sent = self._in_spans(start, stop) - self._in_spans(
            max(start, dropped.start), min(stop, dropped.stop)
        )
        if not (sent := sent - _count(self._absent, start, stop)):
            return "digest" if _count(self._digested, start, stop) else "none"
        if sent < stop - start or _count(self._partial, start, stop):
            return "part"
        return "shortened" if _count(self.shortened, start, stop) else "whole"

    def has_kept(self, start: int, stop: int) -> bool:
        """Tell whether a range holds a hidden message that is still sent for a standing item."""
        return bool(_count(self._pieces, start, stop))

    @cached_property
    def shortened(self) -> list[int]:
        """The positions of the messages that are sent in their place, but in another form."""
        return [meta.position for meta, form in self._forms if not form.sent.hidden]

    @cached_property
    def _partial(self) -> list[int]:
        return [meta.position for meta, form in self._forms if form.sent.hidden]

    @cached_property
    def _absent(self) -> list[int]:
        """The positions inside spans whose messages the client has removed, or a note replaces."""
        plan = self._plan
        removed = [each.position for each in plan.input.history.rewording.wordings if not each.body]
        omitted = [meta.position for meta, form in self._forms if form.omitted]
        return sorted({*omitted, *filter(plan.span_at, removed)})

    @cached_property
    def _digested(self) -> list[int]:
        return sorted(entry.position for entry in self._plan.digest.entries)

    @cached_property
    def _forms(self) -> list[tuple[MessageMeta, Form]]:
        return list(self._changed())

    def _changed(self) -> Iterator[tuple[MessageMeta, Form]]:
        plan, history = self._plan, self._plan.input.history
        for span in plan.spans:
            stop = span.stop if span.piece else min(span.stop, plan.state.trim.shortened_before)
            for meta in history.read(span.start, stop)[0] if span.start < stop else ():
                form = plan.form_of(meta, span) if meta.tokens else None
                # An output that is no longer than its note is left as it is.
                if form and (
                    form.blocks or form.omitted or any(it.saves(form.sent) for it in form.shortenings)
                ):
                    yield meta, form

    def _in_spans(self, start: int, stop: int) -> int:
        return self._spanned_before(stop) - self._spanned_before(start) if start < stop else 0

    def _spanned_before(self, position: int) -> int:
        at = bisect_right(self._starts, position)
        return at and self._sums[at] - max(self._plan.spans[at - 1].stop - position, 0)


def _count(positions: Sequence[int], start: int, stop: int) -> int:
    return bisect_left(positions, stop) - bisect_left(positions, start)
