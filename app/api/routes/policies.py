"""The policy's routes, which are the same at each of its four levels."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import BaseModel, Field, create_model

from app import logs
from app.api.parameters import Conversation, PathName, Requesting, Service, Who, Workspace
from app.api.routing import CONVERSATION, WORKSPACE, rest_router
from app.api.trials import PolicyField, SimulationRequest
from app.core.policy import Days, Policy, PolicyPatch, Source
from app.errors import Forbidden
from app.services.conversations import policy_levels
from app.services.policies import ScopeRef, Target
from app.views.privacy import RetentionPreview

router = rest_router("policy")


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
TriedPolicy = create_model(
    "TriedPolicy",
    at_level=(ResolvedPolicy, Field(description="What the level's own route would show.")),
    in_force=(ResolvedPolicy, Field(description="What the conversation's route would show.")),
)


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
        """Return each field's value, and the level that it comes from."""
        return await policy_levels.show(runtime, target)

    @router.patch(path, name=f"update_{level}_policy", response_model=ResolvedPolicy)
    async def update(
        runtime: Service, target: Annotated[Target, Depends(find)], body: PolicyPatch, requester: Requesting
    ) -> object:
        fields = body.layer()
        logs.note(fields=sorted(fields))
        return await policy_levels.change(runtime, target, lambda layer: layer | fields, requester)

    @router.delete(path + "/{field}", name=f"reset_{level}_policy_field", response_model=ResolvedPolicy)
    async def reset(
        runtime: Service, target: Annotated[Target, Depends(find)], field: PolicyField, requester: Requesting
    ) -> object:
        """Remove a field from this level, so that it is inherited again."""
        logs.note(fields=[field.value])
        return await policy_levels.change(
            runtime, target, lambda layer: {name: layer[name] for name in layer if name != field}, requester
        )

    @router.get(path.removesuffix("policy") + "retention", name=f"preview_{level}_retention")
    async def preview(
        runtime: Service,
        target: Annotated[Target, Depends(find)],
        days: Annotated[Days | None, Query(description="A value for `retention_days`.")] = None,
    ) -> RetentionPreview:
        """Count the conversations that a retention period at this level would erase. It changes nothing."""
        return await policy_levels.retention(runtime, target, days)


_add_routes("global", "/api/v1/policy", _global)
_add_routes("workspace", f"{WORKSPACE}/policy", _workspace)
_add_routes("agent", WORKSPACE + "/agents/{agent}/policy", _agent)
_add_routes("conversation", f"{CONVERSATION}/policy", _conversation)


@router.post(f"{CONVERSATION}/trial", response_model=TriedPolicy)
async def try_policy(runtime: Service, ref: Conversation, body: SimulationRequest) -> object:
    """Return the policies that would result from a change at one level. It changes nothing."""
    return await policy_levels.tried(runtime, ref, body.trial(ref.caller))
