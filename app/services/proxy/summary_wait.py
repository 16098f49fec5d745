"""Waiting for a summary before a request goes upstream."""

import asyncio
import contextlib
import time
from functools import partial

from app.core.planning import planner
from app.core.planning.summaries import SummaryTask, summary_task
from app.errors import DatabaseUnavailable
from app.services.proxy.match import match
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import RetryState, load, prepare
from app.services.proxy.render import UpstreamRequest
from app.services.runtime import Runtime
from app.store import conversations
from app.store.db.database import Connection


async def with_summary(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, outgoing: UpstreamRequest
) -> UpstreamRequest:
    """Wait a bounded time for a summary if turns would be hidden without one, and prepare again."""
    deadline, waiting = time.monotonic() + runtime.settings.summary_wait, True
    while waiting and outgoing.worth_waiting and not retry.unstored:
        waiting = False
        # If the database is unavailable, `prepare` below decides what happens to the request.
        with contextlib.suppress(DatabaseUnavailable):
            if conversation := outgoing.match.conversation:
                should_wait = await runtime.transactions.write(
                    partial(_start_summary, runtime, request, retry, conversation.pk), request.thread_lane
                )
                waiting = should_wait and await runtime.summaries.wait(conversation.pk, deadline)
            else:
                await _summarize_here(runtime, request, retry, deadline)
        outgoing = await prepare(runtime, request, retry)
    return outgoing


def _start_summary(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, pk: int, connection: Connection
) -> bool:
    """Start the summary that a request lacks, and tell whether to wait for it.

    Returns False if the conversation has changed meanwhile, or if the last attempt at a summary failed. A
    failure for lack of a credential does not count if a new attempt has now started.
    """
    # The lock comes first, or an edit could change the history between reading it and planning it.
    conversation = conversations.lock(connection, pk)
    found, history = match(connection, runtime, request)
    if not conversation or conversation != found.conversation:
        return False
    snapshot = load(connection, runtime, request, found, history, retry)
    last, plan = snapshot.job, planner.plan(snapshot.input)
    started = runtime.summaries.start(connection, conversation, plan, request.client.requester)
    return not last or not last.failures or (started and last.needs_credential)


async def _summarize_here(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, deadline: float
) -> None:
    """Write a summary within this request, for a conversation that is not stored and so can have no job."""

    def describe(connection: Connection) -> SummaryTask:
        snapshot = load(connection, runtime, request, *match(connection, runtime, request), retry)
        return summary_task(planner.plan(snapshot.input), request.dialect.api)

    task = await runtime.transactions.read(describe, request.thread_lane)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(deadline - time.monotonic()):
            client = request.client
            result = await runtime.summarizer.write(task, client.credential, client.caller, retry.uncharged)
            if isinstance(result, str):
                retry.summary = task.summary(result)
