"""Which conversation a request belongs to, and where in it."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from app import jsontext
from app.core.history import Anchor, History, resume_key
from app.core.messages import Reading, same_turn
from app.core.state import Outcome
from app.dialects.base import Dialect
from app.dialects.parsing import Instructions
from app.errors import Conflict
from app.services.branches import main_history
from app.services.proxy.incoming import Continuation, Incoming, foreign_id
from app.store import conversations, exchanges, messages
from app.store.conversations import ConversationRecord
from app.store.database import Connection

_MOST_TWINS = 8

InFlight = Mapping[int, str]
"""For the conversations that this process is answering with no id: the last message of the request."""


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


def new_id() -> str:
    return f"conv_{secrets.token_hex(12)}"


def locate(connection: Connection, incoming: Incoming, in_flight: InFlight) -> Place:
    call, request, said = incoming.call, incoming.request, incoming.said
    if not call.conversation_id:
        assert isinstance(said, History)
        return _recognise(connection, incoming, said, in_flight)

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
            place.moves = _reworded(connection, request.dialect, conversation, said)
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
    place = Place(conversation_id, stored.extended(said.readings, request.bodies), given, conversation)
    if not said.after:
        last = Instructions.decode(conversations.instructions_of(connection, conversation.pk))
        place.instructions = Instructions(
            last.field if given.field is None else given.field, given.messages or last.messages
        )
    _inherit(connection, place, conversation)
    return place


def _recognise(connection: Connection, incoming: Incoming, history: History, in_flight: InFlight) -> Place:
    place = Place(new_id(), history, incoming.request.instructions)
    reply = _last_reply(history)
    if reply < 0:
        return place
    dialect, anchor = incoming.request.dialect, history[reply].anchor

    def is_free(conversation: ConversationRecord) -> bool:
        """Twins part when one is answered, so a busy one is taken only by a retry of the same request."""
        return in_flight.get(conversation.pk, history.last.id) == history.last.id

    def unlikeliness(conversation: ConversationRecord) -> tuple[bool, bool]:
        """Twins' replies mean the same, but an item id or a signature may still tell them apart."""
        head = messages.by_id(connection, conversation.pk, conversation.head_id)
        differs = not head or jsontext.loads(head.body) != jsontext.loads(history.bodies[reply])
        return differs, conversation.pk in in_flight

    candidates = list(filter(is_free, conversations.ending_at(connection, incoming.owner, anchor.id)))
    if len(candidates) > 1:
        candidates = sorted(candidates[:_MOST_TWINS], key=unlikeliness)
    if not candidates:
        key = resume_key(history, reply, _read(dialect, history, reply, reply + 1)[0])
        for conversation in filter(is_free, conversations.resumed_by(connection, incoming.owner, key)):
            if moves := _reworded(connection, dialect, conversation, history):
                candidates, place.moves = [conversation], moves
                break
    if not candidates:
        place.donor = conversations.sharing(connection, incoming.owner, _sampled_replies(history, reply))
        # The client has added whole turns since, without Cutline.
        if place.donor and place.donor.head_position < reply and history.holds(place.donor.head):
            candidates, place.donor = [place.donor], None
    if candidates:
        place.id, place.conversation = candidates[0].id, candidates[0]
    if source := place.conversation or place.donor:
        _inherit(connection, place, source)
    return place


def _inherit(connection: Connection, place: Place, source: ConversationRecord) -> None:
    place.shared = messages.shared_length(connection, source.pk, source.head, place.history)
    if place.moves or place.shared > source.head_position:
        place.inherited = exchanges.decode(source.latest)
    elif nearest := exchanges.nearest(connection, source.pk, place.history):
        place.inherited = nearest.outcome


def _last_reply(history: History) -> int:
    """The position of the last reply that the request goes on from. A closing prefill is not one."""
    position = len(history) - 1
    while position >= 0 and history[position].role == "assistant":
        position -= 1
    return history[position].last_reply


def _sampled_replies(history: History, reply: int) -> list[str]:
    """Replies at growing distances from the end, where edits mostly fall."""
    ids, step = [], 1.0
    while reply >= 0:
        ids.append(history[reply].id)
        reply = history[max(reply - int(step), reply // 2 - 1, -1)].last_reply
        step *= 1.2
    return ids


def _reworded(
    connection: Connection, dialect: Dialect, conversation: ConversationRecord, history: History
) -> dict[str, Anchor]:
    """The moves, if the history holds the conversation's last turn but for retrieved text or reasoning."""
    reply = _last_reply(history)
    if reply < 0 or history[reply].turn != conversation.turns:
        return {}
    if resume_key(history, reply, _read(dialect, history, reply, reply + 1)[0]) != conversation.resume_key:
        return {}
    main, start = main_history(connection, conversation), history.turn_start(conversation.turns)
    if not same_turn(_read(dialect, main, start, len(main)), _read(dialect, history, start, reply + 1)):
        return {}
    stored = main.read(start, len(main))[0]
    return {entry.id: history[reply].anchor for entry in stored if not history.holds(entry.anchor)}


def _read(dialect: Dialect, history: History, start: int, stop: int) -> list[Reading]:
    return [dialect.read(jsontext.loads(body)) for body in history.read(start, stop)[1]]
