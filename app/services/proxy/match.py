"""The match step: which conversation a request belongs to, and where in it."""

import secrets
from dataclasses import dataclass, field

from app.core.history.branch import History
from app.core.history.rewording import Reanchored
from app.core.planning.state import ExchangeStats
from app.dialects.requests import Instructions
from app.errors import Conflict, Invalid
from app.names import foreign_id
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.recognition import InFlight, recognise, reworded
from app.store import conversations, exchanges, messages
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection


@dataclass(slots=True)
class ConversationMatch:
    """A request's whole history, and the stored conversation that it goes on from."""

    id: str
    history: History
    instructions: Instructions
    conversation: ConversationRecord | None = None
    """None for a new one."""
    forked_from: ConversationRecord | None = None
    """For a new one, the stored conversation whose start it repeats."""
    reanchored: Reanchored = field(default_factory=dict)
    shared: int = 0
    """How many messages it has in common with the main branch of either."""
    inherited: ExchangeStats = field(default_factory=ExchangeStats)
    """The stats of the last exchange in its history."""
    side: bool = False

    @property
    def own_policy(self) -> bytes:
        """The conversation's own layer. A fork keeps its origin's, unless they share only a first turn."""
        deep_fork = self.forked_from and self.history[self.shared - 1].turn > 1
        source = self.forked_from if deep_fork else self.conversation
        return source.policy if source else b"{}"


def new_id() -> str:
    return f"conv_{secrets.token_hex(12)}"


def match(connection: Connection, request: ParsedRequest, in_flight: InFlight) -> ConversationMatch:
    """Find a request's conversation, by its id or else by its history."""
    client, history, conversation_id = request.client, request.history, request.conversation_id
    if not conversation_id:
        assert history is not None
        continued, forked_from, reanchored = recognise(
            connection, request.dialect, request.owner, history, in_flight
        )
        conversation_id = continued.id if continued else new_id()
        found = ConversationMatch(
            conversation_id, history, request.instructions, continued, forked_from, reanchored
        )
        return _inheriting(connection, found)

    conversation = conversations.by_id(connection, client.workspace, conversation_id)
    if conversation and conversation.api != request.dialect.api and client.id_is_foreign:
        conversation_id = foreign_id(f"{conversation_id}:{request.dialect.api}")
        conversation = conversations.by_id(connection, client.workspace, conversation_id)
    if conversation:
        check_joinable(request, conversation)
    if history is None:
        return _inheriting(connection, _appending(connection, request, conversation_id, conversation))
    found = ConversationMatch(conversation_id, history, request.instructions, conversation)
    if conversation:
        if not history.holds(conversation.head):
            found.reanchored = reworded(connection, request.dialect, conversation, history)
        found.side = not found.reanchored and is_side_request(connection, conversation, history)
    return _inheriting(connection, found)


def check_joinable(request: ParsedRequest, conversation: ConversationRecord) -> None:
    """Refuse a request from another agent's key, or in another API."""
    request.client.caller.require_agent(conversation.agent)
    if conversation.api != request.dialect.api:
        problem = f"The conversation {conversation.id} is in the `{conversation.api}` API. Use another id."
        raise Conflict(problem, param="X-Conversation-Id", code="api_mismatch")


def is_side_request(connection: Connection, conversation: ConversationRecord, history: History) -> bool:
    """Tell a history that starts differently from the main branch, and continues no earlier side request."""
    return history[0].id != conversation.root_id and not exchanges.nearest(
        connection, conversation.pk, history
    )


def _appending(
    connection: Connection,
    request: ParsedRequest,
    conversation_id: str,
    conversation: ConversationRecord | None,
) -> ConversationMatch:
    given = request.instructions
    if not conversation:
        if request.after:
            raise Conflict("The previous response has been deleted.", param="previous_response_id")
        return ConversationMatch(
            conversation_id, History([], []).extended(request.appended, request.bodies), given
        )
    stored = messages.history_through(connection, conversation.pk, request.after or conversation.head_id)
    if not request.appended and not stored.last.unfinished:
        raise Invalid(request.dialect.messages_field, "must hold at least one new message")
    if not request.after:
        last = Instructions.decode(conversations.instructions_of(connection, conversation.pk))
        given = Instructions(
            last.field if given.field is None else given.field, given.messages or last.messages
        )
    return ConversationMatch(
        conversation_id, stored.extended(request.appended, request.bodies), given, conversation
    )


def _inheriting(connection: Connection, found: ConversationMatch) -> ConversationMatch:
    if source := found.conversation or found.forked_from:
        found.shared = messages.shared_length(connection, source.pk, source.head, found.history)
        if found.reanchored or found.shared > source.head_position:
            found.inherited = exchanges.decode(source.latest)
        elif nearest := exchanges.nearest(connection, source.pk, found.history):
            found.inherited = nearest.stats
    return found
