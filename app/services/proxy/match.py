"""The match step: which conversation a request belongs to, and where in it."""

import secrets
from dataclasses import dataclass, field

from app import clients
from app.core.client import ANY_CLIENT, Client, SideKind
from app.core.history.alignment import Alignment
from app.core.history.branch import History
from app.core.history.rewording import Reanchored
from app.core.planning.state import ExchangeStats
from app.dialects.requests import Instructions
from app.errors import Conflict, Invalid
from app.names import foreign_id
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.recognition import InFlight, aligned, recognise
from app.services.proxy.sides import begins_chapter, declared_side, starts_apart
from app.services.snapshots import present_history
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
    alignment: Alignment | None = None
    """Set if the client has rewritten the stored history."""
    shared: int = 0
    """How many messages it has in common with the main branch of either."""
    inherited: ExchangeStats = field(default_factory=ExchangeStats)
    """The stats of the last exchange in its history."""
    client: Client = ANY_CLIENT
    side: SideKind | None = None
    begins_chapter: bool = False
    reanchored: Reanchored = field(default_factory=dict)
    """Where its cuts hang while the database is out, and no rewrite can be lined up."""

    @property
    def origin(self) -> ConversationRecord | None:
        """The conversation that it continues, or of which it repeats more than a first turn."""
        deep_fork = self.forked_from and self.history[self.shared - 1].turn > 1
        return self.forked_from if deep_fork else self.conversation

    @property
    def own_policy(self) -> bytes:
        return self.origin.policy if self.origin else b"{}"


def new_id() -> str:
    return f"conv_{secrets.token_hex(12)}"


def match(connection: Connection, request: ParsedRequest, in_flight: InFlight) -> ConversationMatch:
    """Find a request's conversation, by its id or else by its history."""
    history, conversation_id = request.history, request.conversation_id
    forked_from = alignment = None
    if not conversation_id:
        assert history is not None
        conversation, forked_from, alignment = recognise(connection, request, history, in_flight)
        conversation_id = conversation.id if conversation else new_id()
    else:
        conversation_id, conversation = named_by(connection, request, conversation_id)
        alignment = aligned(connection, request, history, conversation) if conversation and history else None
    if history is None:
        found = _appending(connection, request, conversation_id, conversation)
    else:
        if alignment and (source := conversation or forked_from):
            history = as_stored(connection, source, alignment, reworded=True)
        found = ConversationMatch(
            conversation_id, history, request.instructions, conversation, forked_from, alignment
        )
    found.client = request.sender or clients.named(conversation.client if conversation else None)
    found.side = declared_side(request)
    _inherit(connection, found)
    if conversation and history and not found.side and found.shared <= conversation.head_position:
        found.begins_chapter = begins_chapter(
            connection, request, conversation, history, found.shared, found.client
        )
        if not found.begins_chapter and starts_apart(
            connection, request, conversation, history, found.client
        ):
            found.side = "other"
    return found


def named_by(
    connection: Connection, request: ParsedRequest, conversation_id: str
) -> tuple[str, ConversationRecord | None]:
    """Find the conversation that an id names. A client's own id names one for each API that it is used in."""
    client, api = request.client, request.dialect.api
    conversation = conversations.by_id(connection, client.workspace, conversation_id)
    if conversation and conversation.api != api and client.id_is_foreign:
        conversation_id = foreign_id(f"{conversation_id}:{api}")
        conversation = conversations.by_id(connection, client.workspace, conversation_id)
    if conversation:
        check_joinable(request, conversation)
    return conversation_id, conversation


def as_stored(
    connection: Connection, conversation: ConversationRecord, alignment: Alignment, *, reworded: bool
) -> History:
    """Give a rewritten history under the stored ids: in the client's wording, or in the first."""
    stored = messages.history_through(connection, conversation.pk, alignment.last_id)
    if reworded:
        stored = stored.reworded(alignment.rewording, alignment.bodies)
    return stored.followed_by(alignment.new_facts, alignment.new_bodies)


def check_joinable(request: ParsedRequest, conversation: ConversationRecord) -> None:
    """Refuse a request from another agent's key, or in another API."""
    request.client.caller.require_agent(conversation.agent)
    if conversation.api != request.dialect.api:
        problem = f"The conversation {conversation.id} is in the `{conversation.api}` API. Use another id."
        raise Conflict(problem, param="X-Conversation-Id", code="api_mismatch")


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
    stored = (
        messages.history_through(connection, conversation.pk, request.after)
        if request.after and request.after != conversation.head_id
        else present_history(connection, conversation)
    )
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


def _inherit(connection: Connection, found: ConversationMatch) -> None:
    if source := found.conversation or found.forked_from:
        found.shared = messages.shared_length(connection, source.pk, source.head, found.history)
        if found.shared > source.head_position:
            found.inherited = exchanges.decode(source.latest)
        elif nearest := exchanges.nearest(connection, source.pk, found.history):
            found.inherited = nearest.stats
