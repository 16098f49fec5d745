"""Reading and changing the policy at each level of the cascade."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from app import jsontext
from app.core.policy import Layers, Level, Policy, resolve, source_of
from app.jsontext import Json
from app.services.access import ConversationRef
from app.store import conversations, scopes
from app.store.database import Connection

_LEVELS: tuple[Level, ...] = ("global", "workspace", "agent", "conversation")


@dataclass(frozen=True, slots=True)
class ScopeRef:
    """An agent; with no agent, a workspace; with neither, the global level."""

    workspace: str = ""
    agent: str = ""


Target = ScopeRef | ConversationRef


@lru_cache(maxsize=1024)
def resolved(*encoded: bytes) -> Policy:
    """The layers are read for every request, so a change on any replica applies to the next."""
    return resolve(_layers(*encoded))


def show(connection: Connection, target: Target) -> Json:
    encoded: tuple[bytes, ...]
    if isinstance(target, ConversationRef):
        conversation = target.find(connection)
        encoded = (*scopes.cascade(connection, target.workspace, conversation.agent), conversation.policy)
    else:
        depth = 1 + bool(target.workspace) + bool(target.agent)
        encoded = scopes.cascade(connection, target.workspace, target.agent)[:depth]
    layers, own = _layers(*encoded), _LEVELS[len(encoded) - 1]
    return {
        name: {"value": value, "source": (source := source_of(name, layers)), "inherited": source != own}
        for name, value in resolved(*encoded).model_dump().items()
    }


def change(connection: Connection, target: Target, edit: Callable[[Json], Json]) -> Json:
    """`edit` is given the fields that are set at the target's own level."""

    def edited(layer: bytes) -> bytes:
        return jsontext.dumps(edit(jsontext.loads(layer)))

    if isinstance(target, ConversationRef):
        conversation = target.lock(connection)
        conversations.change(connection, conversation.pk, policy=edited(conversation.policy))
    else:
        scope = (connection, target.workspace, target.agent)
        scopes.ensure(*scope)
        scopes.set_policy(*scope, edited(scopes.lock_policy(*scope)))
    return show(connection, target)


def _layers(*encoded: bytes) -> Layers:
    decoded: list[dict[str, Any]] = [jsontext.loads(layer or b"{}") for layer in encoded]
    return dict(zip(_LEVELS, decoded, strict=False))
