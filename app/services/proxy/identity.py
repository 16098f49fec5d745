"""Which conversation a request belongs to, and where in it."""

import secrets
from dataclasses import dataclass, field

from app.core.history import Anchor, History
from app.core.state import Outcome
from app.dialects.parsing import Instructions
from app.errors import Conflict, Invalid
from app.names import foreign_id
from app.services.proxy.incoming import Continuation, Incoming
from app.services.proxy.recognition import InFlight, recognise, reworded
from app.store import conversations, exchanges, messages
from app.store.conversations import ConversationRecord
from app.store.database import Connection


@dataclass(slots=True)
class Place:
    id: str
    history: History
    instructions: Instructions
    conversation: ConversationRecord | None = None
    """None for a new one."""
    donor: ConversationRecord | None = None
    """For a new one, the stored conversation whose start it repeats."""
    shared: int = 0
    """How many messages it has in common with the main branch of either."""
    inherited: Outcome = field(default_factory=Outcome)
    """The outcome of the last exchange in its history."""
    side: bool = False
    moves: dict[str, Anchor] = field(default_factory=dict)
    """The stored messages of a last turn that the request holds in another wording."""

    @property
    def own_policy(self) -> bytes:
        """An edit or a regeneration keeps its donor's. A first turn alone may be shared by chance."""
        source = self.donor if self.donor and self.history[self.shared - 1].turn > 1 else self.conversation
        return source.policy if source else b"{}"


def new_id() -> str:
    return f"conv_{secrets.token_hex(12)}"


def locate(connection: Connection, incoming: Incoming, in_flight: InFlight) -> Place:
    call, request, said = incoming.call, incoming.request, incoming.said
    if not call.conversation_id:
        assert isinstance(said, History)
        return _recognised(connection, incoming, said, in_flight)

    conversation_id = call.conversation_id
    conversation = conversations.by_id(connection, call.workspace, conversation_id)
    if conversation and conversation.api != request.dialect.api and call.id_is_foreign:
        conversation_id = foreign_id(f"{conversation_id}:{request.dialect.api}")
        conversation = conversations.by_id(connection, call.workspace, conversation_id)
    if conversation:
        check_joinable(incoming, conversation)
    if isinstance(said, Continuation):
        return _continue(connection, incoming, said, conversation_id, conversation)
    place = Place(conversation_id, said, request.instructions, conversation)
    if conversation:
        if not said.holds(conversation.head):
            place.moves = reworded(connection, request.dialect, conversation, said)
        _inherit(connection, place, conversation)
        place.side = not place.moves and is_side_request(connection, conversation, said)
    return place


def check_joinable(incoming: Incoming, conversation: ConversationRecord) -> None:
    incoming.call.caller.require_agent(conversation.agent)
    if conversation.api != incoming.request.dialect.api:
        problem = f"The conversation {conversation.id} is in the `{conversation.api}` API. Use another id."
        raise Conflict(problem, param="X-Conversation-Id", code="api_mismatch")


def is_side_request(connection: Connection, conversation: ConversationRecord, history: History) -> bool:
    """It starts differently from the main branch, and does not continue an earlier side request."""
    return history[0].id != conversation.root_id and not exchanges.nearest(
        connection, conversation.pk, history
    )


def _continue(
    connection: Connection,
    incoming: Incoming,
    said: Continuation,
    conversation_id: str,
    conversation: ConversationRecord | None,
) -> Place:
    request = incoming.request
    given = request.instructions
    if not conversation:
        if said.after:
            raise Conflict("The previous response has been deleted.", param="previous_response_id")
        return Place(conversation_id, History([], []).extended(said.readings, request.bodies), given)
    stored = messages.history_through(connection, conversation.pk, said.after or conversation.head_id)
    if not said.readings and not stored.last.unfinished:
        raise Invalid(request.dialect.messages_field, "must hold at least one new message")
    place = Place(conversation_id, stored.extended(said.readings, request.bodies), given, conversation)
    if not said.after:
        last = Instructions.decode(conversations.instructions_of(connection, conversation.pk))
        place.instructions = Instructions(
            last.field if given.field is None else given.field, given.messages or last.messages
        )
    _inherit(connection, place, conversation)
    return place


def _recognised(connection: Connection, incoming: Incoming, history: History, in_flight: InFlight) -> Place:
    match = recognise(connection, incoming.request.dialect, incoming.owner, history, in_flight)
    conversation_id = match.continued.id if match.continued else new_id()
    place = Place(
        conversation_id,
        history,
        incoming.request.instructions,
        match.continued,
        match.donor,
        moves=match.moves,
    )
    if source := match.continued or match.donor:
        _inherit(connection, place, source)
    return place


def _inherit(connection: Connection, place: Place, source: ConversationRecord) -> None:
    place.shared = messages.shared_length(connection, source.pk, source.head, place.history)
    if place.moves or place.shared > source.head_position:
        place.inherited = exchanges.decode(source.latest)
    elif nearest := exchanges.nearest(connection, source.pk, place.history):
        place.inherited = nearest.outcome
