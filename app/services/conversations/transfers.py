"""Importing and exporting a conversation."""

from functools import partial

from app import jsontext, workload
from app.core.history.branch import History
from app.core.history.message import Api, ParsedMessage
from app.core.planning import planner
from app.core.planning.state import ExchangeStats
from app.dialects import DIALECTS
from app.dialects.base import Fields
from app.dialects.requests import Instructions, digest_of, parse_messages, read_conversation
from app.errors import Conflict, Invalid
from app.services import storing
from app.services.access import ConversationRef
from app.services.conversations import compactions, directory
from app.services.drafts import Draft, drafted
from app.services.runtime import Runtime
from app.store import conversations, messages, scopes
from app.store.db.database import Connection
from app.store.messages import MessageRow
from app.upstream.client import Headers
from app.views import conversations as views


async def import_conversation(
    runtime: Runtime, ref: ConversationRef, agent: str, api: Api, fields: Fields, credential: Headers
) -> views.Conversation:
    """Store a history as a new conversation."""
    dialect = DIALECTS[api]

    def read() -> tuple[Instructions, History, ParsedMessage]:
        workload.spend(len(fields.get("messages", b"")) * workload.PARSE_BYTE)
        with jsontext.reading_json():
            instructions, bodies = read_conversation(
                dialect, fields, "messages", "instructions", runtime.settings.max_messages
            )
        if instructions.field is not None and not dialect.instructions_field:
            raise Invalid("instructions", "belongs to other APIs; in `chat`, start with a system message")
        if not bodies:
            raise Invalid("messages", "must hold at least one message besides the instructions")
        parsed = parse_messages(dialect, bodies, len(instructions.messages), "messages")
        return instructions, History([], []).extended(parsed, bodies), parsed[-1]

    instructions, history, last = await workload.run(read)
    indexed = await storing.index(dialect, history.bodies)
    digest = digest_of(instructions.encoded(), by_meaning=dialect.signs_thinking)

    def store(draft: Draft | None, connection: Connection) -> views.Conversation:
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
            **storing.end_of(history, last),
            latest=jsontext.dumps(ExchangeStats(overhead=instructions.tokens(), instructions_digest=digest)),
            policy=b"{}",
            totals=b"{}",
        )
        if not conversation:
            problem = f"The conversation {ref.find(connection).id} exists. Delete it, or choose another id."
            raise Conflict(problem, code="conversation_exists")
        conversations.set_instructions(connection, conversation.pk, instructions.encoded())
        runtime.summaries.start_due(connection, conversation.pk, credential, history)
        return directory.view(conversation)

    async with drafted(runtime.transactions, history, indexed) as draft:
        return await runtime.transactions.write(partial(store, draft))


async def export(runtime: Runtime, ref: ConversationRef) -> views.Export:
    """Give everything that is stored of a conversation."""
    return await runtime.transactions.read(partial(_export, runtime, ref))


def _export(runtime: Runtime, ref: ConversationRef, connection: Connection) -> views.Export:
    conversation = ref.find(connection)
    rows = messages.everything(connection, conversation.pk)
    main = [row for row in rows if row.on_main]
    plan = planner.plan(runtime.snapshots.between_requests(connection, conversation).input)
    instructions = Instructions.decode(conversations.instructions_of(connection, conversation.pk))
    return views.Export(
        id=conversation.id,
        workspace=conversation.workspace,
        agent=conversation.agent,
        api=conversation.api,
        instructions=instructions.field_value,
        messages=[jsontext.loads(body) for body in (*instructions.messages, *(row.body for row in main))],
        message_ids=[row.meta.id for row in main],
        branches=_branches([row for row in rows if not row.on_main]),
        policy=jsontext.loads(conversation.policy),
        compactions=compactions.all_of(connection, conversation.pk, plan),
        summary=plan.summary.text if plan.summary else None,
        pinned_turns=sorted(plan.input.pinned),
    )


def _branches(rows: list[MessageRow]) -> list[views.Branch]:
    """Group rows, parents first, into branches. Each extends the one that ends at its parent, if any."""
    found: list[views.Branch] = []
    ending_at: dict[str, views.Branch] = {}
    for row in rows:
        branch = ending_at.pop(row.parent_id, None)
        if not branch:
            found.append(branch := views.Branch(row.parent_id or None, [], []))
        branch.message_ids.append(row.meta.id)
        branch.messages.append(jsontext.loads(row.body))
        ending_at[row.meta.id] = branch
    return found
