"""The routes for conversations and their messages."""

from dataclasses import fields
from typing import Annotated, Literal

from fastapi import Depends, Query, Request, Response
from pydantic import ValidationError

from app import lanes
from app.api.bodies import ConversationImport, Name, PinRequest, Renaming
from app.api.errors import invalid
from app.api.parameters import (
    Conversation,
    IdPrefix,
    Order,
    Paging,
    PathName,
    Requesting,
    Search,
    Service,
    Who,
    Workspace,
)
from app.api.routing import CONVERSATION, WORKSPACE, LargeResponse, rest_router
from app.dialects.base import Fields, member
from app.dialects.requests import read_fields
from app.errors import Invalid
from app.names import DEFAULT, LONGEST_NAME
from app.services.conversations import directory, exports, imports, side_requests, transcripts
from app.services.pages import Page
from app.views import conversations as views

router = rest_router("conversations")

_PIN = CONVERSATION + "/messages/{message_id}/pin"
_UNUSED_IN_IMPORT = {field.name for field in fields(views.Export)} - ConversationImport.model_fields.keys()
_IMPORT_BODY = {"application/json": {"schema": {"$ref": "#/components/schemas/ConversationImport"}}}


async def _refuse_unknown_filters(request: Request) -> None:
    """Refuse a query parameter that is not a known filter.

    If a mistyped filter were ignored, a script would get everyone's conversations, and might then delete
    them.
    """
    filters = request.scope["route"].dependant.query_params
    known = {*(each.alias for each in filters), *(field.name for field in fields(Page))}
    for name in request.query_params:
        # Some libraries add `_` to get past caches.
        if name not in known and name != "_":
            raise Invalid(name, "is not a filter of this list")


@router.get(f"{WORKSPACE}/conversations", dependencies=[Depends(_refuse_unknown_filters)])
async def list_conversations(
    runtime: Service,
    caller: Who,
    workspace: Workspace,
    page: Paging,
    agent: Name | None = None,
    q: Search = None,
    client: Name | None = None,
    project: Annotated[str | None, Query(max_length=LONGEST_NAME)] = None,
    parent_id: Name | None = None,
    run: Annotated[Name | None, Query(description="Only those whose last `X-Run-Id` was this.")] = None,
    id_prefix: IdPrefix = None,
    user: Annotated[str | None, Query(min_length=1, description="Only this end user's.")] = None,
    include_costs: bool = False,
) -> views.ConversationList:
    """List conversations, the most recently updated first. `q` searches all chapters, titles and ids."""
    if agent:
        caller.require_agent(agent)
    narrowing = directory.Narrowing(
        q, agent or caller.agent, client, project, parent_id, run, id_prefix, user
    )
    return await directory.conversations_in(runtime, workspace, narrowing, page, include_costs)


@router.put(
    CONVERSATION, status_code=201, openapi_extra={"requestBody": {"required": True, "content": _IMPORT_BODY}}
)
async def import_conversation(
    runtime: Service, ref: Conversation, requester: Requesting, request: Request
) -> views.Conversation:
    """Store a history as a new conversation. Fails with 409 `conversation_exists` if the id is taken."""
    given = await lanes.IMPORT.run(lambda: read_fields(request.state.body))
    body = _import_options(given)
    agent = body.agent or ref.caller.agent or DEFAULT
    ref.caller.require_agent(agent)
    about = imports.About(agent, body.api, body.title, body.client, body.project, body.parent_id, body.user)
    return await imports.import_conversation(runtime, ref, about, given, requester)


def _import_options(given: Fields) -> ConversationImport:
    """Validate an import's fields, except its messages, which stay encoded for their dialect to check."""
    options = {
        name: member(given, name)
        for name in given.keys() - _UNUSED_IN_IMPORT - {"messages", "earlier_chapters"}
    }
    try:
        return ConversationImport.model_validate({**options, "messages": []})
    except ValidationError as error:
        raise invalid(error.errors()) from None


@router.get(CONVERSATION)
async def get_conversation(runtime: Service, ref: Conversation) -> views.Conversation:
    return await directory.describe(runtime, ref)


@router.patch(CONVERSATION)
async def rename_conversation(runtime: Service, ref: Conversation, body: Renaming) -> views.Conversation:
    return await directory.rename(runtime, ref, body.title)


@router.delete(CONVERSATION, status_code=204)
async def delete_conversation(runtime: Service, ref: Conversation) -> None:
    """Erase a conversation, with its chapters, branches, cuts, summaries and policy."""
    await directory.delete(runtime, ref)


@router.get(f"{CONVERSATION}/export", response_model=views.Export)
async def export_conversation(runtime: Service, ref: Conversation) -> Response:
    exporter = await exports.export(runtime, ref)
    return LargeResponse(exporter.pieces(), exporter.held_bytes)


@router.get(f"{CONVERSATION}/messages")
async def list_messages(
    runtime: Service,
    ref: Conversation,
    page: Paging,
    q: Search = None,
    order: Order = "asc",
    start: Annotated[int | None, Query(ge=0, lt=2**31, description="The position to start from.")] = None,
    chapters: Annotated[Literal["all"] | None, Query(description="List earlier chapters too.")] = None,
    chapter: Annotated[int | None, Query(ge=1, lt=2**31, description="List only this chapter.")] = None,
) -> views.MessageList:
    """List the messages of the main branch, including hidden ones. A search covers every chapter."""
    return await transcripts.page_of(runtime, ref, q, start, order == "desc", page, chapter or chapters)


@router.get(f"{CONVERSATION}/side_requests")
async def list_side_requests(runtime: Service, ref: Conversation, page: Paging) -> views.SideRequestList:
    """List the requests that are not in the transcript, such as those for titles, newest first."""
    return await side_requests.page_of(runtime, ref, page)


@router.put(_PIN, status_code=204)
async def pin_message(
    runtime: Service, ref: Conversation, message_id: PathName, body: PinRequest | None = None
) -> None:
    """Pin a message's turn, or only the message, so that it stays in the context word for word."""
    await transcripts.set_pin(runtime, ref, message_id, body.scope if body else "turn")


@router.delete(_PIN, status_code=204)
async def unpin_message(runtime: Service, ref: Conversation, message_id: PathName) -> None:
    await transcripts.set_pin(runtime, ref, message_id, None)
