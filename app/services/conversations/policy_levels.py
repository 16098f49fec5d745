"""Showing and changing the policy at one level."""

from collections.abc import Callable

from app import jsontext, lanes
from app.core.policy import Level
from app.jsontext import Json
from app.services.access import ConversationRef, Requester
from app.services.policies import ScopeRef, Target, Trial
from app.services.runtime import Runtime
from app.store import conversations, scopes
from app.store.db.database import Connection
from app.store.retention import Rule, count_idle
from app.views.privacy import RetentionPreview


async def show(runtime: Runtime, target: Target) -> Json:
    return await runtime.transactions.read(lambda connection: runtime.policies.show(connection, target))


async def change(
    runtime: Runtime, target: Target, edit: Callable[[Json], Json], requester: Requester
) -> Json:
    """Edit the fields that are set at the target's own level, and return the resolved policy.

    If the target is a conversation, this also starts any summary that the new policy needs.
    """

    def edited(layer: bytes) -> bytes:
        return jsontext.dumps(edit(jsontext.loads(layer)))

    def write(connection: Connection) -> Json:
        if isinstance(target, ConversationRef):
            conversation = target.lock(connection)
            conversations.change(connection, conversation.pk, policy=edited(conversation.policy))
            runtime.summaries.start_due(connection, conversation.pk, requester)
        else:
            scope = (connection, target.workspace, target.agent)
            scopes.ensure(*scope)
            scopes.set_policy(*scope, edited(scopes.lock_policy(*scope)))
        return runtime.policies.show(connection, target)

    changed = await runtime.transactions.write(write)
    if changed["retention_days"]["value"]:
        runtime.retention.check_soon()
    return changed


async def tried(runtime: Runtime, ref: ConversationRef, trial: Trial) -> Json:
    """Preview a change without saving it: return the policy at its level, and the conversation's policy."""

    def read(connection: Connection) -> Json:
        conversation = ref.find(connection)
        targets: dict[Level, Target] = {
            "global": ScopeRef(),
            "workspace": ScopeRef(ref.workspace),
            "agent": ScopeRef(ref.workspace, trial.agent or conversation.agent),
            "conversation": ref,
        }
        return {
            "at_level": runtime.policies.show(connection, targets[trial.level], trial),
            "in_force": runtime.policies.show_tried(connection, conversation, trial),
        }

    return await runtime.transactions.read(read)


async def retention(runtime: Runtime, target: Target, days: float | None) -> RetentionPreview:
    """Return a level's own retention period, and how many conversations a period of `days` would erase."""

    def read(connection: Connection) -> RetentionPreview:
        if isinstance(target, ConversationRef):
            own = target.find(connection).policy
            names = target.workspace, "", target.id
        else:
            depth = bool(target.workspace) + bool(target.agent)
            own = scopes.cascade(connection, target.workspace, target.agent)[depth] or b"{}"
            names = target.workspace, target.agent, ""
        count = count_idle(connection, Rule(days, *names)) if days else 0
        return RetentionPreview(count, jsontext.loads(own).get("retention_days"))

    return await runtime.transactions.read(read, lanes.SCAN)
