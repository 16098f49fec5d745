"""The routes that show and change what the model is sent."""

from fastapi import Request, Response

from app.api.bodies import CompactRequest, SummaryCorrection, UndoRequest
from app.api.parameters import Chapter, Conversation, Order, Paging, Requesting, Service
from app.api.routing import CONVERSATION, json_response, rest_router
from app.core.planning.manual_cuts import Ask
from app.services.conversations import compactions, contexts
from app.views import context as views

router = rest_router("context")


@router.get(f"{CONVERSATION}/context")
async def get_context(runtime: Service, ref: Conversation, include_messages: bool = True) -> views.Context:
    """Return what the next request would carry before its new turn, and where the cut falls."""
    return await contexts.context(runtime, ref, include_messages)


@router.get(f"{CONVERSATION}/usage")
async def get_usage(runtime: Service, ref: Conversation) -> views.Usage:
    return await contexts.measured(runtime, ref)


@router.get(f"{CONVERSATION}/status")
async def get_status(runtime: Service, ref: Conversation) -> views.Status:
    """Return a conversation's usage, cost and number of cuts in one call."""
    return await contexts.status(runtime, ref)


@router.get(f"{CONVERSATION}/exchanges")
async def list_exchanges(
    runtime: Service, ref: Conversation, page: Paging, order: Order = "asc", chapter: Chapter = None
) -> views.ExchangeList:
    """List the answered requests of the main branch or a chapter, with the usage reported for each."""
    return await contexts.exchanges_of(runtime, ref, order == "desc", page, chapter)


@router.post(
    f"{CONVERSATION}/compact",
    response_model=views.Compaction,
    responses={202: {"model": views.Compaction, "description": "The summary is being written."}},
)
async def compact(
    runtime: Service,
    ref: Conversation,
    requester: Requesting,
    request: Request,
    body: CompactRequest | None = None,
) -> Response:
    """Make a manual cut. Fails with 409 `nothing_to_compact` or `summary_in_progress`."""
    body = body or CompactRequest.model_construct()
    ask = Ask(body.keep_turns, body.keep_steps, body.focus or None)
    if body.dry_run:
        request.state.is_change = False
        return json_response(await compactions.preview(runtime, ref, ask), 200)
    made = await compactions.compact(runtime, ref, ask, body.wait, requester)
    return json_response(made, 202 if made.status == "summarizing" else 200)


@router.post(f"{CONVERSATION}/undo")
async def undo(
    runtime: Service, ref: Conversation, requester: Requesting, body: UndoRequest | None = None
) -> views.Compaction:
    """Undo the newest manual cut that is in force. Fails with 409 `nothing_to_undo`."""
    return await compactions.undo(runtime, ref, body.compaction_id if body else None, requester)


@router.get(f"{CONVERSATION}/compactions")
async def list_compactions(runtime: Service, ref: Conversation, page: Paging) -> views.CompactionList:
    """List a conversation's manual cuts, newest first."""
    return await compactions.page_of(runtime, ref, page)


@router.patch(f"{CONVERSATION}/summary")
async def correct_summary(
    runtime: Service, ref: Conversation, requester: Requesting, body: SummaryCorrection
) -> views.Boundary:
    """Replace the text of the summary in force. Later summaries build on the new text.

    Fails with 409 `no_summary` or `summary_changed`.
    """
    return await compactions.correct_summary(runtime, ref, body.text, body.replaces, requester)
