"""The policy, with the same three routes at each of its four levels."""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import BaseModel, Field, create_model

from app.api.parameters import Conversation, Credential, PathName, Service, Who, Workspace
from app.api.routing import CONVERSATION, WORKSPACE, rest_router
from app.core.policy import Policy, PolicyPatch, Source
from app.errors import Forbidden
from app.services.conversations import policy_levels
from app.services.policies import ScopeRef, Target

router = rest_router("policy")

PolicyField = StrEnum("PolicyField", list(Policy.model_fields))  # type: ignore[misc]


def _setting(name: str) -> type[BaseModel]:
    field: Any = Policy.model_fields[name]
    return create_model(
        f"{name.title().replace('_', '')}Setting",
        value=(field.annotation, Field(description=field.description)),
        source=(Source, Field(description="The level that sets it.")),
        inherited=(bool, Field(description="Whether that is a level above this one.")),
    )


_SETTINGS: dict[str, Any] = {name: (_setting(name), ...) for name in Policy.model_fields}
ResolvedPolicy = create_model("ResolvedPolicy", **_SETTINGS)


async def _global(caller: Who) -> Target:
    caller.require_admin()
    return ScopeRef()


async def _workspace(workspace: Workspace, caller: Who, request: Request) -> Target:
    if caller.agent and request.method != "GET":
        raise Forbidden("An agent's key cannot change the workspace's policy.")
    return ScopeRef(workspace)


async def _agent(workspace: Workspace, agent: PathName, caller: Who) -> Target:
    caller.require_agent(agent)
    return ScopeRef(workspace, agent)


async def _conversation(ref: Conversation) -> Target:
    return ref


def _add_routes(level: str, path: str, find: Callable[..., Awaitable[Target]]) -> None:
    @router.get(path, name=f"get_{level}_policy", response_model=ResolvedPolicy)
    async def get(runtime: Service, target: Annotated[Target, Depends(find)]) -> object:
        """Each field's value, and the level that it comes from."""
        return await policy_levels.show(runtime, target)

    @router.patch(path, name=f"update_{level}_policy", response_model=ResolvedPolicy)
    async def update(
        runtime: Service, target: Annotated[Target, Depends(find)], body: PolicyPatch, credential: Credential
    ) -> object:
        fields = body.layer()
        return await policy_levels.change(runtime, target, lambda layer: layer | fields, credential)

    @router.delete(path + "/{field}", name=f"reset_{level}_policy_field", response_model=ResolvedPolicy)
    async def reset(
        runtime: Service, target: Annotated[Target, Depends(find)], field: PolicyField, credential: Credential
    ) -> object:
        """Let one field be inherited again."""
        return await policy_levels.change(
            runtime, target, lambda layer: {name: layer[name] for name in layer if name != field}, credential
        )


_add_routes("global", "/api/v1/policy", _global)
_add_routes("workspace", f"{WORKSPACE}/policy", _workspace)
_add_routes("agent", WORKSPACE + "/agents/{agent}/policy", _agent)
_add_routes("conversation", f"{CONVERSATION}/policy", _conversation)
