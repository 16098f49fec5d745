"""Handling the response and item ids that a Responses request refers to.

They are replaced with stored messages where possible, and must not belong to another caller's scope.
"""

import dataclasses
from collections.abc import Collection
from functools import partial
from urllib.parse import parse_qs

from app import jsontext, lanes
from app.dialects import DIALECTS
from app.dialects.requests import Instructions, RequestBody, read_fields
from app.errors import NotFound, TooLarge
from app.services.proxy.client import ClientRequest
from app.services.runtime import Runtime
from app.settings import Settings
from app.store import conversations, exchanges, messages
from app.store import references as stored
from app.store.db.database import Connection

Expansion = tuple[RequestBody, str | None, str | None]
"""The body, its conversation's id, and the stored reply that its messages follow, if any."""

# The path segments under `responses/` that are not ids.
_ACTIONS = ("cancel", "compact", "input_items", "input_tokens")


def has_references(request: RequestBody) -> bool:
    return bool(
        request.dialect.previous_response(request.fields) or request.dialect.references(request.bodies)
    )


async def expanded(
    runtime: Runtime, client: ClientRequest, conversation_id: str | None, request: RequestBody
) -> Expansion | None:
    """Replace references with stored messages. Returns None if one is not stored in the caller's scope."""
    return await runtime.transactions.read(
        partial(_expand, runtime.settings, client, conversation_id, request), lanes.CHAT
    )


async def require_own(runtime: Runtime, client: ClientRequest, path: str) -> None:
    """Refuse a request that is to be relayed unchanged, if it names an id from another scope."""
    route, *steps = path.split("/")
    if route != "responses":
        return
    response_ids, item_ids = (
        await client.body_lane.run(lambda: _ids_in(client.body)) if client.body else ([], [])
    )
    response_ids += [step for step in steps if step not in _ACTIONS]
    item_ids += parse_qs(client.query).get("after", [])
    if response_ids or item_ids:
        await runtime.transactions.read(partial(_require_own, client, response_ids, item_ids), lanes.CHAT)


def _ids_in(body: bytes) -> tuple[list[str], list[str]]:
    """Return the response ids and the item ids that a body refers to."""
    dialect, fields = DIALECTS["responses"], read_fields(body)
    with jsontext.reading_json():
        items = dialect.split_messages(fields.get(dialect.messages_field)) or []
    previous = dialect.previous_response(fields)
    return [previous] if previous else [], list(dialect.references(items).values())


def _require_own(
    client: ClientRequest, response_ids: list[str], item_ids: list[str], connection: Connection
) -> None:
    is_own = client.scope.includes
    for response_id in response_ids:
        holders = stored.response_holders(connection, response_id)
        if holders and not any(map(is_own, holders)):
            raise NotFound(f"There is no response {response_id} in this scope.", code="response_not_found")
    for item_id, holder in stored.first_item_holders(connection, item_ids).items():
        if not is_own(holder):
            raise NotFound(f"There is no item {item_id} in this scope.", param="input", code="item_not_found")


def _check_size(
    connection: Connection, settings: Settings, client: ClientRequest, item_ids: Collection[str]
) -> None:
    sizes = stored.item_sizes(connection, client.scope, item_ids)
    size, limit = len(client.body) + sum([sizes.get(each, 0) for each in item_ids]), settings.max_body_bytes
    if size > limit:
        problem = f"With the items that it refers to, the request has {size} bytes; the limit is {limit}"
        raise TooLarge(f"{problem} (CUTLINE_MAX_BODY_BYTES).", param="input")


def _expand(
    settings: Settings,
    client: ClientRequest,
    conversation_id: str | None,
    request: RequestBody,
    connection: Connection,
) -> Expansion | None:
    references = request.dialect.references(request.bodies)
    _check_size(connection, settings, client, references.values())
    items = messages.items(connection, client.scope, references.values())
    if not items.keys() >= set(references.values()):
        return None
    bodies = [items[references[at]] if at in references else body for at, body in enumerate(request.bodies)]
    request = dataclasses.replace(request, bodies=bodies)
    response_id = request.dialect.previous_response(request.fields)
    if not response_id:
        return request, conversation_id, None
    return _expand_previous_response(connection, client, conversation_id, request, response_id)


def _expand_previous_response(
    connection: Connection,
    client: ClientRequest,
    conversation_id: str | None,
    request: RequestBody,
    response_id: str,
) -> Expansion | None:
    """Replace `previous_response_id` with the history that ends at that response.

    If the request continues the conversation from its last reply, the history stays in the database, and only
    the id of that reply is returned.
    """
    found = exchanges.by_response(connection, client.scope, response_id)
    conversation = found and conversations.by_pk(connection, found[0])
    if not found or not conversation:
        return None
    reply_id = found[1]
    if not request.user_digest:
        request = dataclasses.replace(
            request, user=conversation.user or "", user_digest=conversation.user_digest
        )
    same_owner = all(getattr(conversation, name) == value for name, value in client.owner(request).items())
    continued = conversation_id == conversation.id if conversation_id else same_owner
    earlier, after = list[jsontext.Encoded](), None
    # In a fork, redacted messages would get new ids, and the fork could not be recognised as a copy. So a
    # redacted conversation gets a branch instead.
    if continued and (reply_id == conversation.head_id or conversation.redactions):
        conversation_id, after = conversation.id, reply_id
    else:
        history = messages.history_through(connection, conversation.pk, reply_id)
        earlier = history.read(0, len(history))[1]

    # The conversation's stored leading items stay first. The request's own leading items go before its new
    # messages, except those that repeat a stored one.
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
