"""Reading the policy at each level of the cascade."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from app import clients, jsontext
from app.core.client import ANY_CLIENT, Client
from app.core.policy import Layers, Level, Policy, resolve, source_of
from app.jsontext import Json
from app.services.access import ConversationRef
from app.store import scopes
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

_LEVELS: tuple[Level, ...] = ("global", "workspace", "agent", "conversation")


@dataclass(frozen=True, slots=True)
class ScopeRef:
    """A level of the cascade: an agent, a workspace if `agent` is empty, or the global one if both are."""

    workspace: str = ""
    agent: str = ""


Target = ScopeRef | ConversationRef


@dataclass(frozen=True, slots=True)
class Trial:
    """A change at one level of a conversation's cascade, which is not saved."""

    level: Level
    agent: str | None
    """The agent whose level is changed. None means the conversation's own agent."""
    fields: Json
    reset: Collection[str]

    def applied(self, encoded: Sequence[bytes]) -> tuple[bytes, ...]:
        """Return the layers, widest first, with this change made."""
        at = _LEVELS.index(self.level)
        left = {
            name: it for name, it in jsontext.loads(encoded[at] or b"{}").items() if name not in self.reset
        }
        return (*encoded[:at], jsontext.dumps(left | self.fields), *encoded[at + 1 :])


class Policies:
    """Resolves policies over this service's defaults.

    The layers are read for every request, so a change on any replica applies to the next.
    """

    def __init__(self, defaults: Json, retention_days: float | None, run_fields: Json) -> None:
        """`run_fields` are the fields that `cutline run --policy` passed to its private server."""
        periods = filter(None, [retention_days, defaults.get("retention_days")])
        self.default_retention_days: float | None = min(periods, default=None)
        defaults = defaults | {"retention_days": self.default_retention_days}
        self._run_fields = run_fields
        self._resolved = lru_cache(maxsize=1024)(
            lambda coding_agent, *encoded: resolve(_layers(*encoded), defaults, coding_agent)
        )

    def in_force(
        self, connection: Connection, workspace: str, agent: str, own: bytes, client: Client
    ) -> Policy:
        """Resolve a conversation's policy."""
        return self._resolved(client.coding_agent, *scopes.cascade(connection, workspace, agent), own)

    def own_layer(
        self,
        connection: Connection,
        workspace: str,
        agent: str,
        run: str | None,
        conversation: ConversationRecord | None,
    ) -> bytes:
        """Return a conversation's own fields, with a run's added when the conversation enters that run.

        A run's fields replace defaults, so one that a wider level sets is left out.
        """
        own = conversation.policy if conversation else b"{}"
        if not (run and self._run_fields) or (conversation and conversation.run == run):
            return own
        wider = _layers(*scopes.cascade(connection, workspace, agent))
        added = {name: it for name, it in self._run_fields.items() if source_of(name, wider) == "default"}
        return jsontext.dumps(jsontext.loads(own) | added)

    def tried(self, connection: Connection, conversation: ConversationRecord, trial: Trial) -> Policy:
        """Resolve the policy that a conversation would have after a change."""
        return self._resolved(*self._cascade_after(connection, conversation, trial))

    def show_tried(self, connection: Connection, conversation: ConversationRecord, trial: Trial) -> Json:
        """Return a conversation's fields after a change, and where each comes from."""
        return self._shown(*self._cascade_after(connection, conversation, trial))

    def _cascade_after(
        self, connection: Connection, conversation: ConversationRecord, trial: Trial
    ) -> tuple[bool, *tuple[bytes, ...]]:
        encoded = (
            *scopes.cascade(connection, conversation.workspace, conversation.agent),
            conversation.policy,
        )
        is_another_agents = trial.level == "agent" and trial.agent not in (None, conversation.agent)
        return clients.named(conversation.client).coding_agent, *(
            encoded if is_another_agents else trial.applied(encoded)
        )

    def show(self, connection: Connection, target: Target, trial: Trial | None = None) -> Json:
        """Return each field's value at a level, and where it comes from. A trial must be at that level."""
        encoded: tuple[bytes, ...]
        client = ANY_CLIENT
        if isinstance(target, ConversationRef):
            conversation = target.find(connection)
            client = clients.named(conversation.client)
            encoded = (*scopes.cascade(connection, target.workspace, conversation.agent), conversation.policy)
        else:
            depth = 1 + bool(target.workspace) + bool(target.agent)
            encoded = scopes.cascade(connection, target.workspace, target.agent)[:depth]
        return self._shown(client.coding_agent, *(trial.applied(encoded) if trial else encoded))

    def _shown(self, coding_agent: bool, *encoded: bytes) -> Json:
        layers, own = _layers(*encoded), _LEVELS[len(encoded) - 1]
        policy = self._resolved(coding_agent, *encoded)
        sources = {name: source_of(name, layers, policy.retention_days) for name in Policy.model_fields}
        return {
            name: {"value": value, "source": sources[name], "inherited": sources[name] != own}
            for name, value in policy.model_dump().items()
        }


def _layers(*encoded: bytes) -> Layers:
    decoded: list[dict[str, Any]] = [jsontext.loads(layer or b"{}") for layer in encoded]
    return dict(zip(_LEVELS, decoded, strict=False))
