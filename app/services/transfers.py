"""Importing and exporting a conversation."""

import asyncio
from functools import partial

from app import jsontext, views
from app.core.history import History
from app.core.messages import Reading
from app.core.state import Outcome
from app.dialects import DIALECTS
from app.dialects.base import Fields
from app.dialects.parsing import Instructions, digest_of, read_conversation, read_messages
from app.errors import Conflict, Invalid
from app.services import branches, compactions, directory, storing
from app.services.access import ConversationRef
from app.services.background import paced
from app.services.drafts import Draft, drafted
from app.services.runtime import Runtime
from app.services.summaries.jobs import Claim
from app.store import conversations, messages, scopes
from app.store.database import Connection
from app.store.messages import Node
from app.upstream.client import Headers


async def import_conversation(
    runtime: Runtime, ref: ConversationRef, agent: str, api: views.Api, fields: Fields, credential: Headers
) -> views.Conversation:
    dialect = DIALECTS[api]

    def read() -> tuple[Instructions, History, list[Reading]]:
        with jsontext.reading_json():
            instructions, bodies = read_conversation(
                dialect, fields, "messages", "instructions", runtime.settings.max_messages
            )
        if instructions.field is not None and not dialect.instructions_field:
            raise Invalid("instructions", "belongs to other APIs; in `chat`, start with a system message")
        if not bodies:
            raise Invalid("messages", "must hold at least one message besides the instructions")
        readings = read_messages(dialect, bodies, len(instructions.messages), "messages")
        return instructions, History([], []).extended(readings, bodies), readings

    instructions, history, readings = await asyncio.to_thread(read)
    indexed = await paced(storing.index(readings), history.bodies)
    digest = digest_of(instructions.encoded(), by_meaning=dialect.signs_thinking)

    def store(draft: Draft | None, connection: Connection) -> tuple[views.Conversation, Claim | None]:
        scopes.ensure(connection, ref.workspace, agent)
        conversation = storing.create(
            connection,
            dialect,
            history,
            indexed,
            draft,
            workspace=ref.workspace,
            id=ref.id,
            agent=agent,
            api=api,
            user_digest="",
            **storing.end_of(history, readings[-1]),
            latest=jsontext.dumps(Outcome(overhead=instructions.tokens(), instructions_digest=digest)),
            policy=b"{}",
            totals=b"{}",
        )
        if not conversation:
            problem = f"The conversation {ref.find(connection).id} exists. Delete it, or choose another id."
            raise Conflict(problem, code="conversation_exists")
        conversations.set_instructions(connection, conversation.pk, instructions.encoded())
        return directory.view(conversation), runtime.summaries.claim_due(
            connection, conversation.pk, credential, history
        )

    async with drafted(runtime.database, history, indexed) as draft:
        return await runtime.summaries.write(partial(store, draft), credential)


def export(connection: Connection, runtime: Runtime, ref: ConversationRef) -> views.Export:
    standing = branches.standing(connection, runtime.windows, ref.find(connection))
    conversation, plan = standing.conversation, standing.plan
    instructions = Instructions.decode(conversations.instructions_of(connection, conversation.pk))
    nodes = messages.everything(connection, conversation.pk)
    main = [node for node in nodes if node.on_main]
    return views.Export(
        id=conversation.id,
        workspace=conversation.workspace,
        agent=conversation.agent,
        api=conversation.api,
        instructions=instructions.field_value,
        messages=[jsontext.loads(body) for body in (*instructions.messages, *(node.body for node in main))],
        message_ids=[node.entry.id for node in main],
        branches=_branches([node for node in nodes if not node.on_main]),
        policy=jsontext.loads(conversation.policy),
        compactions=compactions.all_of(connection, standing),
        summary=plan.summary.text if plan.summary else None,
        pinned_turns=sorted(plan.situation.pinned),
    )


def _branches(nodes: list[Node]) -> list[views.Branch]:
    """Nodes come parents first. Each extends the branch that ends at its parent, or else starts one."""
    found: list[views.Branch] = []
    ending_at: dict[str, views.Branch] = {}
    for node in nodes:
        branch = ending_at.pop(node.parent_id, None)
        if not branch:
            found.append(branch := views.Branch(node.parent_id or None, [], []))
        branch.message_ids.append(node.entry.id)
        branch.messages.append(jsontext.loads(node.body))
        ending_at[node.entry.id] = branch
    return found
