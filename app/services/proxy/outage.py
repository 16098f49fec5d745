"""Preparing a request while the database may be out."""

import asyncio
from functools import partial

from app.core.history.branch import History
from app.core.planning import planner
from app.core.recall.selection import Recalled
from app.errors import DatabaseUnavailable
from app.services.last_known import LastKnown
from app.services.proxy.attempts import RetryState
from app.services.proxy.deleted import require_undeleted
from app.services.proxy.outage_match import match_in_copy
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest, load, prepare, render
from app.services.runtime import Runtime
from app.store.db.database import Connection

# How far back the end of a conversation's previous request is looked for.
_RECENT_MESSAGES = 100


async def prepare_attempt(runtime: Runtime, request: ParsedRequest, retry: RetryState) -> UpstreamRequest:
    """Prepare an attempt at a request. If its reply could not be stored, refuse it or mark it `unstored`."""
    try:
        await runtime.transactions.health.require_writable()
        outgoing = await prepare(runtime, request, retry)
    except DatabaseUnavailable:
        # A request that leans on stored messages would lose its turn for good.
        if not runtime.last_known or request.history is None:
            raise
        retry.unstored = True
        return await _prepare_unstored(runtime, runtime.last_known, request, retry)
    await require_undeleted(runtime, retry, outgoing)
    return outgoing


async def _prepare_unstored(
    runtime: Runtime, last_known: LastKnown, request: ParsedRequest, retry: RetryState
) -> UpstreamRequest:
    """Prepare a request from the database if that can still be read, and otherwise from its copy."""
    try:
        return await prepare(runtime, request, retry)
    except DatabaseUnavailable:
        if not (copy := last_known.copy):
            raise
    history = request.history or History([], [])
    owner = (*request.owner.values(), request.conversation_id or "")
    recent = reversed(history.metas[-_RECENT_MESSAGES:])
    handed_on = next(filter(None, [last_known.unstored.get((*owner, meta.id)) for meta in recent]), None)

    def read(connection: Connection) -> UpstreamRequest:
        found = match_in_copy(connection, request, history)
        found.inherited = handed_on or found.inherited
        snapshot = load(connection, runtime, request, found, retry)
        return render(runtime, request, found, snapshot, planner.plan(snapshot.input), Recalled())

    outgoing = await asyncio.to_thread(partial(copy.read, read))
    last_known.unstored[*owner, history.last.id] = outgoing.stats
    return outgoing
