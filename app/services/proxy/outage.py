"""Preparing a request while the database may be out."""

from app.errors import Conflict
from app.services.proxy.attempts import RetryState
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest, prepare
from app.services.runtime import Runtime
from app.store import conversations


async def prepare_attempt(runtime: Runtime, request: ParsedRequest, retry: RetryState) -> UpstreamRequest:
    """Prepare an attempt at a request, unless its reply could not be stored."""
    await runtime.transactions.health.require_writable()
    outgoing = await prepare(runtime, request, retry)
    await require_undeleted(runtime, retry, outgoing)
    return outgoing


async def require_undeleted(runtime: Runtime, retry: RetryState, outgoing: UpstreamRequest) -> None:
    """Refuse a request whose conversation has gone since its first attempt, and would come back with it."""
    first, now = retry.conversation, outgoing.match.conversation
    if first is None:
        retry.conversation = now.pk if now else None
    elif not (now and now.pk == first) and not await runtime.transactions.read(
        lambda connection: conversations.by_pk(connection, first)
    ):
        raise Conflict("The conversation was deleted while this request waited.", code="conversation_deleted")
