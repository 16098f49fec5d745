"""The routes that help people read a conversation: formatting, search matches and long turns."""

from typing import Annotated

from fastapi import Query
from pydantic import AfterValidator, Field

from app.api.bodies import Body, Name
from app.api.parameters import Chapter, Conversation, Paging, Search, Service, Who, Workspace
from app.api.routing import CONVERSATION, WORKSPACE, rest_router
from app.services.conversations import directory, turns
from app.services.reading import matches, texts
from app.views import reading as views

router = rest_router("reading")

_MOST_CHARACTERS = 200_000

Start = Annotated[int | None, Query(ge=0, lt=2**31, description="The position to go back from.")]
Ids = Annotated[list[Name] | None, Query(max_length=100, description="An id. Repeat it for more.")]


def _short_enough(given: list[str]) -> list[str]:
    if sum(map(len, given)) > _MOST_CHARACTERS:
        raise ValueError(f"must hold at most {_MOST_CHARACTERS} characters in all")
    return given


class FormatRequest(Body):
    texts: Annotated[list[str], AfterValidator(_short_enough)] = Field([], max_length=1000)


@router.post("/api/v1/format")
async def format_texts(body: FormatRequest) -> views.FormattedTexts:
    """Parse Markdown as the console shows replies. Nothing is stored."""
    return await texts.format_all(body.texts)


@router.get(f"{WORKSPACE}/origins")
async def list_origins(runtime: Service, caller: Who, workspace: Workspace) -> views.Origins:
    """List the clients and projects of the 5,000 most recently updated conversations."""
    return await directory.origins_in(runtime, workspace, caller.agent)


@router.get(f"{WORKSPACE}/matches")
async def list_workspace_matches(
    runtime: Service,
    caller: Who,
    workspace: Workspace,
    q: Search = None,
    conversation: Ids = None,
) -> views.MatchList:
    """Return the newest message that matches `q` in each of the named conversations."""
    return await matches.newest_in_each(runtime, caller, workspace, conversation or [], q or "")


@router.get(f"{CONVERSATION}/matches")
async def list_matches(
    runtime: Service,
    ref: Conversation,
    page: Paging,
    q: Search = None,
    start: Start = None,
    chapter: Chapter = None,
) -> views.MatchList:
    """List the messages that `messages?q=` finds, newest first, each with the passage that matched."""
    return await matches.in_conversation(runtime, ref, q or "", page, start, chapter)


@router.get(f"{CONVERSATION}/runs")
async def list_runs(runtime: Service, ref: Conversation, chapter: Chapter = None) -> views.Runs:
    """List the turns of 12 steps or more, with where each step starts and how much of it is sent."""
    return await turns.runs_of(runtime, ref, chapter)


@router.get(f"{CONVERSATION}/place")
async def get_place(
    runtime: Service,
    ref: Conversation,
    turn: Annotated[int, Query(ge=1, lt=2**31, examples=[1])],
    step: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
    chapter: Chapter = None,
) -> views.Place:
    """Return the position at which a turn starts, or at which one of its steps does."""
    return await turns.place_of(runtime, ref, chapter, turn, step)


@router.get(f"{CONVERSATION}/instructions")
async def get_instructions(runtime: Service, ref: Conversation) -> views.InstructionTexts:
    """Return the latest request's instructions as text."""
    return await texts.instructions_of(runtime, ref)
