"""Putting stored messages in place of a Responses request's references to them."""

import dataclasses
from typing import NamedTuple

from app import jsontext
from app.dialects.parsing import Instructions, ModelRequest
from app.services.proxy.calls import Call, owner_of
from app.store import conversations, exchanges, messages
from app.store.database import Connection


class Expanded(NamedTuple):
    call: Call
    request: ModelRequest
    after: str | None = None
    """The stored reply that the request's messages follow. None: they are a whole history."""


def has_references(request: ModelRequest) -> bool:
    return bool(
        request.dialect.previous_response(request.fields) or request.dialect.references(request.bodies)
    )


def expand(connection: Connection, call: Call, request: ModelRequest) -> Expanded | None:
    """None if something that it refers to is not stored within the caller's reach."""
    references = request.dialect.references(request.bodies)
    items = messages.items(connection, call.workspace, call.caller.agent, references.values())
    if not items.keys() >= set(references.values()):
        return None
    bodies = [items[references[at]] if at in references else body for at, body in enumerate(request.bodies)]
    request = dataclasses.replace(request, bodies=bodies)
    response_id = request.dialect.previous_response(request.fields)
    return _following(connection, call, request, response_id) if response_id else Expanded(call, request)


def _following(
    connection: Connection, call: Call, request: ModelRequest, response_id: str
) -> Expanded | None:
    found = exchanges.by_response(connection, call.workspace, call.caller.agent, response_id)
    conversation = found and conversations.by_pk(connection, found[0])
    if not found or not conversation:
        return None
    reply_id = found[1]
    same_owner = all(getattr(conversation, name) == value for name, value in owner_of(call, request).items())
    continued = call.conversation_id == conversation.id if call.conversation_id else same_owner
    earlier, after = list[jsontext.Encoded](), None
    if continued and reply_id == conversation.head_id:
        call, after = dataclasses.replace(call, conversation_id=conversation.id), reply_id
    else:
        history = messages.history_through(connection, conversation.pk, reply_id)
        earlier = history.read(0, len(history))[1]

    # The chain's leading items stay first. New ones go where the client put them, and repeats are dropped.
    leading = Instructions.decode(conversations.instructions_of(connection, conversation.pk)).messages
    known = [jsontext.loads(body) for body in leading]
    notes = [body for body in request.instructions.messages if jsontext.loads(body) not in known]
    request = dataclasses.replace(
        request,
        fields={name: value for name, value in request.fields.items() if name != "previous_response_id"},
        instructions=Instructions(request.instructions.field, leading),
        bodies=[*earlier, *notes, *request.bodies],
    )
    return Expanded(dataclasses.replace(call, append=False), request, after)
