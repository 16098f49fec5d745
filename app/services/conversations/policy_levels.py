"""Showing and changing the policy at one level."""

from collections.abc import Callable

from app import jsontext
from app.jsontext import Json
from app.services.access import ConversationRef
from app.services.policies import Target
from app.services.runtime import Runtime
from app.store import conversations, scopes
from app.store.db.database import Connection
from app.upstream.client import Headers


async def show(runtime: Runtime, target: Target) -> Json:
    return await runtime.transactions.read(lambda connection: runtime.policies.show(connection, target))


async def change(runtime: Runtime, target: Target, edit: Callable[[Json], Json], credential: Headers) -> Json:
    """Edit the fields that are set at the target's own level, and start the summary that this calls for."""

    def edited(layer: bytes) -> bytes:
        return jsontext.dumps(edit(jsontext.loads(layer)))

    def write(connection: Connection) -> Json:
        if isinstance(target, ConversationRef):
            conversation = target.lock(connection)
            conversations.change(connection, conversation.pk, policy=edited(conversation.policy))
            runtime.summaries.start_due(connection, conversation.pk, credential)
        else:
            scope = (connection, target.workspace, target.agent)
            scopes.ensure(*scope)
            scopes.set_policy(*scope, edited(scopes.lock_policy(*scope)))
        return runtime.policies.show(connection, target)

    return await runtime.transactions.write(write)
