"""Keeping a chat that has no id in one conversation with its input guardrail.

An input guardrail sends the chat's history under its own instructions, before the real request or at the same
time. The two are joined only if they name the same user. One reply goes on the main branch. The other is
stored as a side request, from which the chat can still continue.
"""

import time

from app.core.history.branch import History
from app.core.history.chain import MessageMeta
from app.core.planning.state import ExchangeStats
from app.dialects.requests import Instructions
from app.names import new_id
from app.services.caches import Caches
from app.services.proxy.parse import ParsedRequest
from app.store import conversations, exchanges, messages
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

# After this long, the same first message under other instructions starts a new chat.
_OPENING_SECONDS = 300


def applies_to(request: ParsedRequest) -> bool:
    """Tell whether a request may share a conversation with a request that has other instructions."""
    return bool(
        request.user and not request.conversation_id and not _are_inherited(request, request.instructions)
    )


def _are_inherited(request: ParsedRequest, instructions: Instructions) -> bool:
    """Tell whether a later request would inherit these instructions through `previous_response_id`.

    A conversation stores only one set of instructions, so it cannot hold these beside a guardrail's.
    """
    return request.dialect.api == "responses" and bool(instructions.messages)


def joined(
    connection: Connection, request: ParsedRequest, history: History, similar: ConversationRecord | None
) -> ConversationRecord | None:
    """Find the conversation that a request joins, instead of starting one or forking from `similar`."""
    if not similar:
        return opened_alike(connection, request, history)
    again = history.last.turn == similar.turns and is_asked_again(connection, request, similar, history.last)
    return similar if again or continues_side_request(connection, similar, history) else None


def opened_alike(
    connection: Connection, request: ParsedRequest, history: History
) -> ConversationRecord | None:
    """Find the user's conversation that has just begun with the same question, under other instructions."""
    for each in conversations.replying_to(connection, request.owner, history.last):
        is_recent = each.updated_at > time.time() - _OPENING_SECONDS
        if is_recent and is_asked_again(connection, request, each, history.last):
            return each
    return None


def is_asked_again(
    connection: Connection, request: ParsedRequest, conversation: ConversationRecord, asked: MessageMeta
) -> bool:
    """Tell whether the main branch has answered a request's last message, under other instructions."""
    if exchanges.decode(conversation.latest).instructions_digest == request.instructions_digest:
        return False
    row = messages.by_id(connection, conversation.pk, asked.id)
    if not (row and row.on_main and asked.position < conversation.head_position):
        return False
    return not _are_inherited(
        request, Instructions.decode(conversations.instructions_of(connection, conversation.pk))
    )


def continues_side_request(
    connection: Connection, conversation: ConversationRecord, history: History
) -> bool:
    """Tell whether a history continues from a reply in the last turn that was stored as a side request."""
    reply = history[history.last.last_reply]
    return reply.turn == conversation.turns and exchanges.is_side(connection, conversation.pk, reply.anchor)


def is_guardrail(conversation: ConversationRecord, asked: MessageMeta, inherited: ExchangeStats) -> bool:
    """Tell whether a second reply to `asked` is the guardrail's, because the stored one is the chat's."""
    latest = exchanges.decode(conversation.latest)
    return asked.turn < conversation.turns or latest.instructions_digest == inherited.instructions_digest


def opening_id(connection: Connection, caches: Caches, request: ParsedRequest, history: History) -> str:
    """Generate a new conversation's id, or reuse that of a concurrent request for the same history.

    The other request must have different instructions. A stream sends its id to the client before it is
    stored, so the two requests have to agree on the id now.
    """
    key = (*request.owner.values(), history.last.id)
    conversation_id, digest = caches.openings.get(key) or ("", request.instructions_digest)
    workspace = request.client.workspace
    if digest == request.instructions_digest or conversations.by_id(connection, workspace, conversation_id):
        caches.openings[key] = (conversation_id := new_id()), request.instructions_digest
    return conversation_id
