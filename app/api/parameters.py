"""The parameters that routes share. Those that name a scope check the caller's key against it."""

from typing import Annotated, Literal

from fastapi import Depends, Path, Query, Request

from app.names import LONGEST_NAME, NAME_PATTERN
from app.services.access import Caller, ConversationRef, Requester
from app.services.pages import Page
from app.services.runtime import Runtime
from app.upstream.client import credential_in

PathName = Annotated[str, Path(pattern=NAME_PATTERN, max_length=LONGEST_NAME)]
Search = Annotated[str | None, Query(max_length=2000, description="Words that must all occur. Plain text.")]
IdPrefix = Annotated[
    str | None, Query(max_length=LONGEST_NAME, pattern=r"^[!-~]+$", description="How the id starts.")
]
Chapter = Annotated[int | None, Query(ge=1, lt=2**31, description="From 1. The main branch is the last.")]
Order = Literal["asc", "desc"]


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.state.runtime
    return runtime


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _requester(request: Request) -> Requester:
    return Requester(credential_in(request.scope["headers"]), request.state.caller.limited_key_id)


Service = Annotated[Runtime, Depends(_runtime)]
Who = Annotated[Caller, Depends(_caller)]
Requesting = Annotated[Requester, Depends(_requester)]


async def admin_only(caller: Who) -> None:
    caller.require_admin()


async def _workspace(workspace: PathName, caller: Who) -> str:
    caller.require_workspace(workspace)
    return workspace


async def _conversation(workspace: PathName, conversation_id: PathName, caller: Who) -> ConversationRef:
    caller.require_workspace(workspace)
    return ConversationRef(caller, workspace, conversation_id)


async def _page(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(description="The `next_cursor` of the page before.")] = None,
) -> Page:
    return Page(limit, cursor)


Workspace = Annotated[str, Depends(_workspace)]
Conversation = Annotated[ConversationRef, Depends(_conversation)]
Paging = Annotated[Page, Depends(_page)]
