"""Preparing a request again: once a summary has been waited for, or after the upstream refused it."""

import asyncio
import contextlib
import dataclasses
import re
import time
from functools import partial

from app import metrics, workload
from app.core.planning import planner
from app.core.planning.carrying import OVERFLOW_RETRIES
from app.core.planning.plan import RefusedAttempt
from app.core.planning.summaries import SummaryTask, summary_task
from app.core.window import Overflow, Refusal, is_round, stated_limit
from app.dialects.messages import thinking
from app.errors import DatabaseUnavailable
from app.services.proxy.attempts import RetryState
from app.services.proxy.lighten import lighten
from app.services.proxy.match import match
from app.services.proxy.outage import prepare_attempt
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest, load
from app.services.runtime import Runtime
from app.store import conversations
from app.store.db.database import Connection
from app.upstream.client import UpstreamError
from app.upstream.overflow import error_text, overflow_in

_REFUSES_USAGE = re.compile(r"stream_options|include_usage")
# How far an estimate may be off, before a request counts as too large on its word alone.
_ESTIMATE_SLACK = 1.25


async def with_summary(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, outgoing: UpstreamRequest
) -> UpstreamRequest:
    """Wait a bounded time for a summary, where turns would otherwise go without one."""
    deadline, waiting = time.monotonic() + runtime.settings.summary_wait, True
    while waiting and outgoing.worth_waiting and not retry.unstored:
        waiting = False
        # What becomes of the request in an outage is decided as it is prepared again.
        with contextlib.suppress(DatabaseUnavailable):
            if conversation := outgoing.match.conversation:
                has_worked = await runtime.transactions.write(
                    partial(_start_summary, runtime, request, retry)
                )
                waiting = has_worked and await runtime.summaries.wait(conversation.pk, deadline)
            else:
                await _summarize_here(runtime, request, retry, deadline)
        outgoing = await prepare_attempt(runtime, request, retry)
    return outgoing


async def after_error(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    refused: UpstreamRequest,
    error: UpstreamError,
) -> UpstreamRequest | None:
    """Prepare a request that avoids the error, if it came of its size or of Cutline's own changes."""
    if lighter := await lighten(runtime, request, retry, refused, error):
        metrics.overflows.labels("retried").inc()
        return lighter
    if overflow := await workload.run(lambda: overflow_in(error.status, error.complaint, refused.body)):
        smaller = await _cut_harder(runtime, request, retry, refused, overflow)
        metrics.overflows.labels("retried" if smaller else "relayed").inc()
        return smaller
    complaint = error_text(error.complaint) if error.status in (400, 422) else ""
    if refused.usage_added and _REFUSES_USAGE.search(complaint):
        runtime.refusing_usage[request.model] = True
    elif refused.thinking_left_out and thinking.DEMANDED.search(complaint):
        runtime.demanding_thinking[request.model] = True
    else:
        return None
    return await prepare_attempt(runtime, request, retry)


async def _cut_harder(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, refused: UpstreamRequest, overflow: Overflow
) -> UpstreamRequest | None:
    if not refused.policy.auto_compact:
        return None
    refusal = Refusal(overflow, refused.stats.state.calibration.size(refused.tokens), request.reply_cap or 0)
    retry.refusals.append(refusal)
    before = refused.match.inherited
    accepted = (before.usage.context or before.usage.prompt or 0) if before.model == request.model else 0
    limit = retry.unconfirmed_limit = stated_limit(retry.refusals, accepted)
    for number in range(retry.refused.number + 1 if retry.refused else 0, OVERFLOW_RETRIES):
        retry.refused = RefusedAttempt(refused.tokens, limit, number)
        smaller = await prepare_attempt(runtime, request, retry)
        if smaller.tokens < refused.tokens:
            if await _cannot_fit(runtime, request, retry, refused, smaller):
                return None
            return await with_summary(runtime, request, retry, smaller)
    return None


async def _cannot_fit(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    refused: UpstreamRequest,
    smaller: UpstreamRequest,
) -> bool:
    """Tell whether what is never cut is over the limit by itself, so that no retry could succeed."""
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
    # Told that its instructions and tools alone were refused, the planner gives up all that it may.
    barest = RefusedAttempt(refused.stats.overhead + 2, None, OVERFLOW_RETRIES - 1)
    return is_over(await prepare_attempt(runtime, request, dataclasses.replace(retry, refused=barest)))


def _start_summary(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, connection: Connection
) -> bool:
    """Start the summary that a request lacks. False if the summarizer fails, so is not waited for."""
    found = match(connection, request, runtime.in_flight)
    conversation = found.conversation = found.conversation and conversations.lock(
        connection, found.conversation.pk
    )
    if not conversation:
        return False
    snapshot = load(connection, runtime, request, found, retry)
    last, plan = snapshot.job, planner.plan(snapshot.input)
    started = runtime.summaries.start(connection, conversation, plan, request.client.credential)
    return not last or not last.failures or (started and last.needs_credential)


async def _summarize_here(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, deadline: float
) -> None:
    """Write the summary of a conversation that is not stored yet, and so has nowhere to keep a job."""

    def describe(connection: Connection) -> SummaryTask:
        snapshot = load(connection, runtime, request, match(connection, request, runtime.in_flight), retry)
        return summary_task(planner.plan(snapshot.input), request.dialect.api)

    task = await runtime.transactions.read(describe)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(deadline - time.monotonic()):
            result = await runtime.summarizer.write(task, request.client.credential, retry.summarizer_usage)
            if isinstance(result, str):
                retry.summary = task.summary(result)
