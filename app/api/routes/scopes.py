"""The routes for workspaces, agents and keys."""

from datetime import MAXYEAR, UTC, datetime
from typing import Annotated

from fastapi import Depends, Request
from pydantic import BeforeValidator, Field

from app import logs
from app.api.bodies import Body, Name
from app.api.parameters import Paging, PathName, Service, Who, Workspace, admin_only
from app.api.routing import WORKSPACE, rest_router
from app.core.policy import ModelName
from app.services import keys
from app.services.conversations import directory
from app.views import access as views

router = rest_router("scopes")
_ADMIN = [Depends(admin_only)]

KeyName = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Globs = Annotated[list[ModelName], Field(min_length=1, max_length=100)]
Dollars = Annotated[float, Field(ge=0, le=1e12, allow_inf_nan=False)]


def _future_time(given: object) -> datetime:
    try:
        moment = datetime.fromisoformat(given if isinstance(given, str) else "")
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("must be a date or a time, such as 2030-01-31 or 2030-01-31T09:00Z") from None
    if moment <= datetime.now(UTC):
        raise ValueError("must be in the future")
    # The last microseconds of the year 9999 would round up to a time that cannot be shown.
    return moment.replace(microsecond=0) if moment.year == MAXYEAR else moment


class KeyRequest(Body):
    agent: Name | None = Field(None, description="Null: a key for the whole workspace.")
    name: KeyName | None = Field(None, description="What reports call it, such as its holder's name.")
    access: views.KeyAccess = Field(
        "full",
        description="`full` unless given. A `chat` key reaches only the proxy's routes, "
        "and continues only the conversations that it began.",
    )
    expires_at: Annotated[datetime, BeforeValidator(_future_time)] | None = Field(
        None, description="UTC unless it says. Null: never."
    )
    models: Globs | None = Field(None, description="The models that it may use, as globs. Null: any.")
    monthly_usd: Dollars | None = Field(None, description="Its budget for each UTC month. Null: none.")


@router.get("/api/v1/access")
async def get_access(runtime: Service, caller: Who, request: Request) -> views.Access:
    """Return what the caller's key is allowed to do."""
    return views.Access(
        authentication=bool(runtime.settings.admin_key),
        role="agent" if caller.agent else "workspace" if caller.workspace else "admin",
        workspace=caller.workspace,
        agent=caller.agent,
        demo=runtime.settings.demo,
        version=request.app.version,
        forwards_credential=any(
            each.passes_credential and not each.api_key for each in runtime.upstreams.all
        ),
    )


@router.get("/api/v1/workspaces")
async def list_workspaces(runtime: Service, caller: Who, page: Paging) -> views.ScopeList:
    return await directory.scopes_in(runtime, caller, None, page)


@router.get(f"{WORKSPACE}/agents")
async def list_agents(runtime: Service, caller: Who, workspace: Workspace, page: Paging) -> views.ScopeList:
    return await directory.scopes_in(runtime, caller, workspace, page)


@router.post(f"{WORKSPACE}/keys", status_code=201, dependencies=_ADMIN)
async def create_key(runtime: Service, workspace: Workspace, body: KeyRequest | None = None) -> views.NewKey:
    """Create a key. The key itself is shown only in this reply."""
    body = body or KeyRequest.model_construct()
    expires_at = body.expires_at.timestamp() if body.expires_at else None
    terms = keys.Terms(body.access, expires_at, body.models, body.monthly_usd)
    made = await keys.issue(runtime, workspace, body.agent, body.name, terms)
    logs.note(target_key_id=made.id, agent=made.agent)
    return made


@router.get(f"{WORKSPACE}/keys", dependencies=_ADMIN)
async def list_keys(runtime: Service, workspace: Workspace, page: Paging) -> views.KeyList:
    return await keys.page_of(runtime, workspace, page)


@router.delete(WORKSPACE + "/keys/{key_id}", status_code=204, dependencies=_ADMIN)
async def revoke_key(runtime: Service, workspace: Workspace, key_id: PathName) -> None:
    await keys.revoke(runtime, workspace, key_id)
