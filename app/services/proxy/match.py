"""The match step: which conversation a request belongs to, and where in it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from app import clients
from app.core.client import Client, SideKind
from app.core.history.alignment import Alignment
from app.core.history.branch import History
from app.core.history.chain import MessageMeta, Turn
from app.core.history.rewording import Rewording
from app.core.planning.state import ExchangeStats
from app.core.redaction import MARK
from app.dialects.requests import Instructions
from app.errors import Conflict, Forbidden, Invalid
from app.lanes import Lane
from app.names import foreign_id, new_id
from app.services.proxy import guardrails
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.recognition import Recognised, Recogniser
from app.services.proxy.sides import begins_chapter, declared_side, starts_apart
from app.services.runtime import Runtime
from app.services.snapshots import main_history, present_history
from app.store import conversations, exchanges, forks, messages
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection


@dataclass(frozen=True, slots=True)
class ConversationMatch:
    """Where a request belongs. It holds no connection, so it can be used after its transaction."""

    id: str
    conversation: ConversationRecord | None
    """The conversation that the request continues, or None if it starts a new one."""
    forked_from: ConversationRecord | None
    """For a new conversation, the stored one whose start it repeats."""
    alignment: Alignment | None
    """Set if the client has rewritten the stored history."""
    shared: int
    """How many messages the request has in common with the main branch of `source`."""
    shared_turns: Turn
    last: MessageMeta
    """The last message of the request's whole history."""
    rewording: Rewording
    instructions: Instructions
    inherited: ExchangeStats
    """The stats of the last exchange in its history."""
    client: Client
    side: SideKind | None
    begins_chapter: bool
    redactions: bytes | None
    lane: Lane
    """The lane in which the request's later steps run."""

    @property
    def outcome(self) -> Literal["new", "extend", "fork", "side"]:
        """How the request's reply is to be stored."""
        if self.side:
            return "side"
        return "extend" if self.conversation else "fork" if self.forked_from else "new"

    @property
    def source(self) -> ConversationRecord | None:
        """The conversation whose cuts, summaries and pins apply."""
        return self.conversation or self.forked_from

    @property
    def origin(self) -> ConversationRecord | None:
        """The conversation that the request continues, or of which it repeats more than the first turn."""
        return self.source if self.shared_turns > 1 else self.conversation


class Lookup(NamedTuple):
    """The result of the quick search for a conversation, before any histories are aligned."""

    id: str | None
    conversation: ConversationRecord | None
    is_exact: bool
    """Whether the request is new or only extends the conversation. If not, messages must be compared."""


def look_up(
    connection: Connection, runtime: Runtime, request: ParsedRequest, has_messages: bool = True
) -> Lookup:
    """Look a request's conversation up by its id, or else by its last answer."""
    history = request.history
    if request.conversation_id:
        conversation_id, conversation = _find_by_id(connection, request, request.conversation_id)
        is_exact = not (conversation and history) or history.holds(conversation.head)
        return Lookup(conversation_id, conversation, is_exact)
    found = (
        Recogniser(connection, runtime, request, history, has_messages).exactly() if history else Recognised()
    )
    return Lookup(None, found and found.continued, found is not None)


def match(
    connection: Connection,
    runtime: Runtime,
    request: ParsedRequest,
    lookup: Lookup | None = None,
    *,
    has_messages: bool = True,
) -> tuple[ConversationMatch, History]:
    """Find where a request belongs, and return its whole history too.

    The history can be read only in this transaction. `has_messages` is False when `connection` is to the
    in-memory copy used during an outage, which holds no messages.
    """
    history, instructions = request.history, request.instructions
    conversation_id, conversation, is_exact = lookup or look_up(connection, runtime, request, has_messages)
    forked_from = alignment = None
    if history and not is_exact:
        recogniser = Recogniser(connection, runtime, request, history, has_messages)
        if conversation:
            alignment = recogniser.aligned(conversation)
        else:
            conversation, forked_from, alignment = recogniser.search()
    may_join = has_messages and guardrails.applies_to(request)
    if history is None:
        history, instructions = _appended(connection, request, conversation)
    elif alignment and (aligned := conversation or forked_from):
        history = as_stored(connection, aligned, alignment, reworded=True)
    if may_join and not conversation:
        if joined := guardrails.joined(connection, request, history, forked_from):
            conversation, forked_from, is_exact = joined, None, False
        else:
            conversation_id = guardrails.opening_id(connection, runtime.caches, request, history)
    source = conversation or forked_from
    redactions = source.redactions if source else None
    if not conversation and history and has_messages:
        redactions = inherited_redactions(connection, request, history)

    shared, inherited = 0, ExchangeStats()
    if source and history.holds(source.head):
        shared, inherited = source.head_position + 1, exchanges.decode(source.latest)
    elif source and has_messages:
        shared = messages.shared_length(connection, source.pk, source.head, history)
        inherited = (
            nearest.stats if (nearest := exchanges.nearest(connection, source.pk, history)) else inherited
        )

    client = request.sender or clients.named(conversation.client if conversation else None)
    side, new_chapter = declared_side(request), False
    if (
        conversation
        and request.history
        and has_messages
        and not side
        and shared <= conversation.head_position
    ):
        new_chapter = begins_chapter(connection, request, conversation, history, shared, client)
        if (
            not new_chapter
            and request.conversation_id
            and starts_apart(connection, request, conversation, history, client)
        ):
            side = "other"
    return ConversationMatch(
        id=conversation_id or (conversation.id if conversation else new_id()),
        conversation=conversation,
        forked_from=forked_from,
        alignment=alignment,
        shared=shared,
        shared_turns=history[shared - 1].turn,
        last=history.last,
        rewording=history.rewording,
        instructions=instructions,
        inherited=inherited,
        client=client,
        side=side,
        begins_chapter=new_chapter,
        redactions=redactions,
        lane=request.lane if is_exact and not redactions else request.thread_lane,
    ), history


def inherited_redactions(connection: Connection, request: ParsedRequest, history: History) -> bytes | None:
    """Return the redactions of the conversation that a new one copies, as `store/forks.py` defines that."""
    for original in conversations.redacted(connection, request.client.workspace, history[0].id):
        if not forks.may_be_one_person(original.user, request.user):
            continue
        nearest = exchanges.nearest(connection, original.pk, history)
        if nearest and nearest.anchor.turn > (forks.first_turn(connection, original.pk) or 0):
            return original.redactions
        if not request.conversation_id and forks.may_be_one_person(original.user_digest, request.user_digest):
            shared = messages.shared_length(connection, original.pk, original.head, history)
            bodies = main_history(connection, original).read(0, shared)[1]
            if any(MARK.encode() in bytes(body) for body in bodies):
                return original.redactions
    return None


def _find_by_id(
    connection: Connection, request: ParsedRequest, conversation_id: str
) -> tuple[str, ConversationRecord | None]:
    """Find the conversation with an id, and return the id to use with it.

    If a known client uses its own id with a second API, that API gets a separate conversation and id.
    """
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
    """Return a rewritten history under the ids of the stored messages.

    The messages have the client's current wording if `reworded`, and otherwise the wording first stored.
    """
    stored = messages.history_through(connection, conversation.pk, alignment.last_id)
    if reworded:
        stored = stored.reworded(alignment.rewording, alignment.bodies)
    return stored.followed_by(alignment.new_facts, alignment.new_bodies)


def check_joinable(request: ParsedRequest, conversation: ConversationRecord) -> None:
    """Refuse a request if its key may not continue the conversation, or if it uses another API."""
    request.client.caller.require_agent(conversation.agent)
    if request.client.caller.chat_key_id not in (None, conversation.key_id):
        problem = "A `chat` key continues only the conversations that it began. Use another id."
        raise Forbidden(problem, param="X-Conversation-Id", code="chat_key")
    if conversation.api != request.dialect.api:
        problem = f"The conversation {conversation.id} is in the `{conversation.api}` API. Use another id."
        raise Conflict(problem, param="X-Conversation-Id", code="api_mismatch")


def _appended(
    connection: Connection, request: ParsedRequest, conversation: ConversationRecord | None
) -> tuple[History, Instructions]:
    """Return the stored history followed by the request's messages, and the instructions that apply."""
    request_instructions = request.instructions
    if not conversation:
        if request.after:
            raise Conflict("The previous response has been deleted.", param="previous_response_id")
        return History([], []).followed_by(request.facts, request.bodies), request_instructions
    stored = (
        messages.history_through(connection, conversation.pk, request.after)
        if request.after and request.after != conversation.head_id
        else present_history(connection, conversation)
    )
    if not request.bodies and not stored.last.unfinished:
        raise Invalid(request.dialect.messages_field, "must hold at least one new message")
    if not request.after:
        last = Instructions.decode(conversations.instructions_of(connection, conversation.pk))
        request_instructions = Instructions(
            last.field if request_instructions.field is None else request_instructions.field,
            request_instructions.messages or last.messages,
        )
    return stored.followed_by(request.facts, request.bodies), request_instructions
