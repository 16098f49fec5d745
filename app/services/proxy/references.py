"""Putting stored messages in place of a Responses request's references to them."""

import dataclasses

from app import jsontext
from app.dialects.requests import Instructions, RequestBody
from app.services.proxy.client import ClientRequest
from app.store import conversations, exchanges, messages
from app.store.db.database import Connection

Expansion = tuple[RequestBody, str | None, str | None]
"""The body, its conversation's id, and the stored reply that its messages follow, if any."""


def has_references(request: RequestBody) -> bool:
    return bool(
        request.dialect.previous_response(request.fields) or request.dialect.references(request.bodies)
    )


def expand(
    client: ClientRequest, conversation_id: str | None, request: RequestBody, connection: Connection
) -> Expansion | None:
    """Put stored messages in place of references. None if one is not stored within the caller's reach."""
    references = request.dialect.references(request.bodies)
    items = messages.items(connection, client.workspace, client.caller.agent, references.values())
    if not items.keys() >= set(references.values()):
        return None
    bodies = [items[references[at]] if at in references else body for at, body in enumerate(request.bodies)]
    request = dataclasses.replace(request, bodies=bodies)
    response_id = request.dialect.previous_response(request.fields)
    if not response_id:
        return request, conversation_id, None
    return _following(connection, client, conversation_id, request, response_id)


def _following(
    connection: Connection,
    client: ClientRequest,
    conversation_id: str | None,
    request: RequestBody,
    response_id: str,
) -> Expansion | None:
    found = exchanges.by_response(connection, client.workspace, client.caller.agent, response_id)
    conversation = found and conversations.by_pk(connection, found[0])
    if not found or not conversation:
        return None
    reply_id = found[1]
    same_owner = all(getattr(conversation, name) == value for name, value in client.owner(request).items())
    continued = conversation_id == conversation.id if conversation_id else same_owner
    earlier, after = list[jsontext.Encoded](), None
    if continued and reply_id == conversation.head_id:
        conversation_id, after = conversation.id, reply_id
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
    return request, conversation_id, after
