"""Keeping a request under way from bringing a deleted conversation back with the history that it holds."""

from functools import partial

from app.errors import Conflict
from app.services.proxy.attempts import RetryState
from app.services.proxy.match import ConversationMatch
from app.services.proxy.prepare import UpstreamRequest
from app.services.runtime import Runtime
from app.store import conversations
from app.store.db.database import Connection


async def require_undeleted(runtime: Runtime, retry: RetryState, outgoing: UpstreamRequest) -> None:
    """Refuse a request whose conversation has gone since its first attempt."""
    first, now = retry.conversation, _source_of(outgoing.match)
    if first is None:
        retry.conversation = now
    elif now != first and not await runtime.transactions.read(partial(conversations.by_pk, pk=first)):
        raise Conflict("The conversation was deleted while this request waited.", code="conversation_deleted")


def forks_from_deleted(connection: Connection, found: ConversationMatch) -> bool:
    """Tell whether a reply would be stored with a copy of a conversation that has gone since."""
    source = None if found.conversation else _source_of(found)
    return source is not None and not conversations.by_pk(connection, source)


def _source_of(found: ConversationMatch) -> int | None:
    return found.origin.pk if found.origin else None
