"""Keeping a request within a provider's limits on attachments and bytes. Old attachments go first."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from msgspec.structs import astuple, replace

from app.core.history.chain import Position
from app.core.planning.forms import Span
from app.core.planning.given import PlanInput
from app.core.planning.plan import Plan
from app.core.planning.state import AttachmentLimits, TrimState
from app.core.shortening import NOTE_TOKENS
from app.core.tokens import MEDIA_TOKENS


class Attached(NamedTuple):
    """A message that is sent with attachments."""

    position: Position
    number: int
    """How many attachments it holds."""
    bytes: int


class Load(NamedTuple):
    """A request's attachments and its size in bytes, which providers limit apart from its tokens."""

    attached: list[Attached]
    bytes: int

    @property
    def attachments(self) -> int:
        return sum([each.number for each in self.attached])


def load_of(plan: Plan) -> Load:
    """Measure a plan's request. A message that loses its attachments counts at most four bytes a token."""
    given, attached, size = plan.input, [], plan.input.other_bytes
    for span in plan.spans:
        for meta, body in zip(*given.history.read(span.start, span.stop), strict=True):
            form = plan.form_of(meta, span)
            if form and form.loses_attachments:
                size += min(len(body), 4 * meta.tokens)
                continue
            size += len(body)
            if meta.tokens >= MEDIA_TOKENS and (
                count := sum([part.media for part in given.parse(body).parts])
            ):
                attached.append(Attached(meta.position, count, len(body)))
    return Load(attached, size)


def drop_attachments(plan: Plan, allowance: AttachmentLimits) -> TrimState:
    """Return a trim that strips the oldest attachments if a limit is exceeded, down to half of that limit.

    A message that exceeds the limit for a single message is stripped too.
    """
    trim, load = plan.state.trim, load_of(plan)
    count, size = load.attachments, load.bytes
    most_count, most_bytes, largest = (inf if limit is None else limit for limit in astuple(allowance))
    aim_count = (most_count + 1) // 2 if count > most_count else inf
    aim_bytes = most_bytes / 2 if size > most_bytes else inf
    stripped = []
    for each in _removable(plan.input, load.attached, plan.spans):
        if count > aim_count or size > aim_bytes or each.bytes > largest:
            stripped.append((each.position, each.number * (MEDIA_TOKENS - NOTE_TOKENS)))
            count, size = count - each.number, size - each.bytes
    return replace(trim, stripped=(*trim.stripped, *stripped))


def _removable(given: PlanInput, attached: Iterable[Attached], spans: Iterable[Span]) -> Iterator[Attached]:
    """Yield the messages whose attachments may be stripped.

    The newest message, results that the model has not read, and pinned turns keep theirs.
    """
    history = given.history
    verbatim = [range(span.start, span.stop) for span in spans if span.verbatim]
    newest = len(history) - 1
    while newest > 0 and history[newest].role == "system":
        newest -= 1
    for each in attached:
        unseen_result = each.position > history.last.last_reply and history[each.position].output_tokens
        if each.position < newest and not unseen_result and not any(each.position in run for run in verbatim):
            yield each


def unsized_in(plan: Plan, since: int) -> dict[int, int]:
    """Estimate, by position, the attachments and loaded tools that are sent for the first time."""
    given, found = plan.input, {}
    for span in plan.spans:
        for meta, body in zip(*given.history.read(max(span.start, since), span.stop), strict=True):
            may_hold = meta.tokens >= MEDIA_TOKENS or b"tool_reference" in bytes(body)
            if may_hold and not plan.form_of(meta, span):
                parts = given.parse(body).parts
                if tokens := sum([part.media * MEDIA_TOKENS + len(part.loads) for part in parts]):
                    found[int(meta.position)] = tokens
    return found
