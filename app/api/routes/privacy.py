"""Erasing a user or a workspace, and redacting a text."""

from typing import Annotated

from fastapi import Depends, Path
from pydantic import AfterValidator, Field
from starlette.convertors import PathConvertor, register_url_convertor

from app import logs
from app.api.bodies import Body
from app.api.parameters import Conversation, Requesting, Service, Who, Workspace, admin_only
from app.api.routing import CONVERSATION, WORKSPACE, rest_router
from app.core.redaction import LONGEST_TEXT, MARK, SHORTEST_TEXT
from app.names import digest
from app.services.privacy import owners, redacting
from app.views import privacy as views


class _AnyText(PathConvertor):
    """A path parameter that may hold any character.

    Starlette's `path` pattern stops at a line break, so the part of a name before one could select another
    user.
    """

    regex = r"[\s\S]*"


register_url_convertor("text", _AnyText())
router = rest_router("privacy")


def _redactable(text: str) -> str:
    if len(text.strip()) < SHORTEST_TEXT or len(text) > LONGEST_TEXT:
        raise ValueError(f"must hold {SHORTEST_TEXT} to {LONGEST_TEXT} characters, besides outer spaces")
    if text in MARK:
        raise ValueError(f"must not be a part of {MARK}, which takes its place")
    return text


class RedactRequest(Body):
    text: Annotated[str, AfterValidator(_redactable)] = Field(
        description=f"The exact text, of {SHORTEST_TEXT} to {LONGEST_TEXT} characters.",
        examples=["sk-example-0123"],
    )


@router.delete(WORKSPACE + "/users/{user:text}")
async def erase_user(
    runtime: Service, caller: Who, workspace: Workspace, user: Annotated[str, Path(min_length=1)]
) -> views.Erasure:
    """Erase a user's conversations, with their copies and side requests. An unknown user is not an error."""
    logs.note(user_digest=digest(user))
    logs.note(count=(count := await owners.erase_user(runtime, caller, workspace, user)))
    return views.Erasure(count)


@router.delete(WORKSPACE, dependencies=[Depends(admin_only)])
async def erase_workspace(runtime: Service, workspace: Workspace) -> views.Erasure:
    """Erase a workspace with its conversations, agents, policies, keys and charges."""
    logs.note(count=(count := await owners.erase_workspace(runtime, workspace)))
    return views.Erasure(count)


@router.post(f"{CONVERSATION}/redact")
async def redact_text(
    runtime: Service, ref: Conversation, requester: Requesting, body: RedactRequest
) -> views.Redaction:
    """Replace a text with `[redacted]` in the conversation and its copies, now and whenever it is resent."""
    done = await redacting.redact(runtime, ref, body.text, requester)
    logs.note(count=done.count)
    return done
