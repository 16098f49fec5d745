"""Preparing a request again after the upstream refused it."""

import dataclasses
import re
from collections.abc import Callable

from msgspec.structs import replace

from app import metrics
from app.core.planning.carrying import OVERFLOW_RETRIES
from app.core.planning.given import RefusedAttempt
from app.core.planning.state import AttachmentLimits
from app.core.window import Overflow, Refusal, is_round, stated_limit
from app.dialects import breakpoints
from app.dialects.base import Dialect
from app.dialects.messages import thinking
from app.dialects.requests import read_fields
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import RetryState, prepare
from app.services.proxy.render import UpstreamRequest
from app.services.proxy.summary_wait import with_summary
from app.services.runtime import Runtime
from app.upstream.client import UpstreamError
from app.upstream.excess import excess_in
from app.upstream.overflow import error_text, overflow_in

# No provider's limit is this low. If a smaller request is refused with no stated limit, size is not the
# cause.
_SMALLEST_BYTE_LIMIT = 64_000
_REFUSES_USAGE = re.compile(r"stream_options|include_usage")
# The factor by which a request's estimated size must exceed a limit before the estimate alone is trusted.
_ESTIMATE_SLACK = 1.25


async def after_error(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    refused: UpstreamRequest,
    error: UpstreamError,
) -> UpstreamRequest | None:
    """Prepare a request that avoids an error caused by its size or by Cutline's own changes.

    Returns None if the error has another cause, or if no retry can help.
    """
    if smaller := await _drop_attachments(runtime, request, retry, refused, error):
        metrics.overflows.labels("retried").inc()
        return smaller
    if overflow := await request.lane.run(lambda: overflow_in(error.status, error.complaint, refused.body)):
        smaller = await _cut_harder(runtime, request, retry, refused, overflow)
        metrics.overflows.labels("retried" if smaller else "relayed").inc()
        return smaller
    complaint = error_text(error.complaint) if error.status in (400, 422) else ""
    if refused.usage_added and _REFUSES_USAGE.search(complaint):
        runtime.caches.refusing_usage[request.model] = True
    elif refused.thinking_left_out and thinking.DEMANDED.search(complaint):
        runtime.caches.binding_thinking[request.model] = False
    elif refused.stats.keeps_thinking and thinking.BOUND.search(complaint) and not retry.thinking_refused:
        runtime.caches.binding_thinking[request.model] = retry.thinking_refused = True
    elif refused.breakpoints_added and breakpoints.KEY in complaint:
        runtime.caches.refusing_breakpoints[request.model] = True
    else:
        return None
    return await prepare(runtime, request, retry)


async def _cut_harder(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, refused: UpstreamRequest, overflow: Overflow
) -> UpstreamRequest | None:
    """Prepare a smaller request after a context overflow. Returns None if none could fit."""
    if not refused.policy.auto_compact:
        return None
    refusal = Refusal(overflow, refused.stats.state.calibration.size(refused.tokens), request.reply_cap or 0)
    retry.refusals.append(refusal)
    before = refused.match.inherited
    accepted = (before.usage.context or before.usage.prompt or 0) if before.model == request.model else 0
    limit = retry.unconfirmed_limit = stated_limit(retry.refusals, accepted)
    smaller = await _first_smaller(runtime, request, retry, refused, limit, lambda each: each.tokens)
    if not smaller or await _cannot_fit(runtime, request, retry, refused, smaller):
        return None
    return await with_summary(runtime, request, retry, smaller)


async def _first_smaller(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    refused: UpstreamRequest,
    limit: int | None,
    size_of: Callable[[UpstreamRequest], int],
) -> UpstreamRequest | None:
    """Try the remaining cuts, each harder than the last, until one makes the request smaller."""
    for number in range(retry.refused.number + 1 if retry.refused else 0, OVERFLOW_RETRIES):
        retry.refused = RefusedAttempt(refused.tokens, limit, number)
        smaller = await prepare(runtime, request, retry)
        if size_of(smaller) < size_of(refused):
            return smaller
    return None


async def _cannot_fit(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    refused: UpstreamRequest,
    smaller: UpstreamRequest,
) -> bool:
    """Tell whether the parts that are never cut exceed the limit by themselves, so no retry can succeed."""
    refusal, limit = retry.refusals[-1], retry.unconfirmed_limit
    if not limit and smaller.tokens * _ESTIMATE_SLACK > refused.tokens:
        # The cut has barely helped, so even a limit that is still in doubt counts.
        limit = next(filter(is_round, refusal.overflow.limits), None)
    if not limit:
        return False
    stated = refusal.stated_size(limit)

    def is_over(attempt: UpstreamRequest) -> bool:
        share = attempt.tokens / refused.tokens
        if stated:
            return share * min(stated, refusal.prompt * _ESTIMATE_SLACK) > limit
        return share * refusal.prompt > limit * _ESTIMATE_SLACK

    if not is_over(smaller):
        return False
    # To get the smallest possible request, pretend that the instructions and tools alone were refused. The
    # planner then leaves out everything that it may.
    barest = RefusedAttempt(refused.stats.overhead + 2, None, OVERFLOW_RETRIES - 1)
    return is_over(await prepare(runtime, request, dataclasses.replace(retry, refused=barest)))


async def _drop_attachments(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    refused: UpstreamRequest,
    error: UpstreamError,
) -> UpstreamRequest | None:
    """Prepare a smaller request after an error about attachments or the body's size in bytes.

    Old attachments are dropped first. If that does not help with a limit on bytes, the history is cut.
    Returns None if the error is of another kind, or if nothing can be removed.
    """
    excess = excess_in(error.status, error.complaint)
    if not excess or not refused.policy.auto_compact:
        return None
    sent = (await request.lane.run(lambda: _measures(request.dialect, refused.body)))[excess.of]
    # A number in the error can be the limit only if the request exceeded it. Other numbers are sizes, indexes
    # or codes.
    stated = max((figure for figure in excess.figures if 0 < figure < 0.99 * sent), default=None)
    before = retry.allowance
    retry.allowance = replace(
        refused.stats.state.allowance or AttachmentLimits(), **{excess.of: stated or sent // 2}
    )
    smaller = await prepare(runtime, request, retry)
    if (
        smaller.stats.state.trim.stripped != refused.stats.state.trim.stripped
        and smaller.body != refused.body
    ):
        return smaller
    retry.allowance = before
    if excess.of != "bytes" or not (stated or sent > _SMALLEST_BYTE_LIMIT):
        return None
    return await _first_smaller(runtime, request, retry, refused, None, lambda each: len(each.body))


def _measures(dialect: Dialect, body: bytes) -> dict[str, int]:
    """Measure a sent request, with one figure for each field of `AttachmentLimits`."""
    messages = dialect.split_messages(read_fields(body).get(dialect.messages_field)) or []
    attached = [
        (sum([part.media for part in dialect.parse_encoded(each).parts]), len(each)) for each in messages
    ]
    largest = max((size for count, size in attached if count), default=0)
    return {"attachments": sum([count for count, _ in attached]), "bytes": len(body), "largest": largest}
