"""Importing and exporting a conversation."""

from functools import partial
from typing import NamedTuple

from app import clients, jsontext, workload
from app.core.history import naming
from app.core.history.branch import History
from app.core.history.message import Api
from app.core.planning import planner
from app.core.planning.state import ExchangeStats
from app.dialects import DIALECTS
from app.dialects.base import Dialect, Fields
from app.dialects.requests import Instructions, digest_of, parse_messages, read_conversation
from app.errors import Conflict, Invalid
from app.services import storing
from app.services.access import ConversationRef
from app.services.conversations import compactions, directory
from app.services.drafts import Batch, Draft, drafted
from app.services.runtime import Runtime
from app.store import conversations, messages, scopes
from app.store.db.database import Connection
from app.store.messages import MessageRow
from app.upstream.client import Headers
from app.views import conversations as views


class About(NamedTuple):
    """What an import says of its conversation."""

    agent: str
    api: Api
    title: str | None
    client: str | None
    project: str | None
    parent_id: str | None


async def import_conversation(
    runtime: Runtime, ref: ConversationRef, about: About, fields: Fields, credential: Headers
) -> views.Conversation:
    """Store a history as a new conversation."""
    dialect, client, most = DIALECTS[about.api], clients.named(about.client), runtime.settings.max_messages
    instructions, history = await workload.run(lambda: _read(dialect, fields, "messages", most))
    earlier = await workload.run(lambda: _read_chapters(dialect, fields, most - len(history)))
    indexed = await storing.index(dialect, history.bodies)
    indexed_earlier = [await storing.index(dialect, chapter.bodies) for chapter in earlier]
    digest = digest_of(instructions.encoded(), by_meaning=dialect.signs_thinking)
    owner = {"workspace": ref.workspace, "agent": about.agent, "api": about.api, "user_digest": ""}
    title = naming.title_of([*earlier, history][0], dialect.parse_encoded, client)

    def store(draft: Draft | None, connection: Connection) -> views.Conversation:
        scopes.ensure(connection, ref.workspace, about.agent)
        conversation = storing.create(
            connection,
            dialect,
            history,
            indexed,
            draft,
            id=ref.id,
            **owner,
            **storing.titled(about.title or title),
            renamed=bool(about.title),
            client=client.name,
            project=about.project or None,
            parent_id=about.parent_id,
            closed_chapters=len(earlier),
            resume_key=naming.resume_key(owner, history, len(history) - 1, dialect.parse_encoded, client),
            latest=jsontext.dumps(ExchangeStats(overhead=instructions.tokens(), instructions_digest=digest)),
            policy=b"{}",
            totals=b"{}",
        )
        if not conversation:
            problem = f"The conversation {ref.find(connection).id} exists. Delete it, or choose another id."
            raise Conflict(problem, code="conversation_exists")
        for number, (chapter, keys) in enumerate(zip(earlier, indexed_earlier, strict=True), 1):
            storing.add_messages(connection, dialect, conversation.pk, chapter, 0, keys, on_main=False)
            messages.put_in_chapter(connection, conversation.pk, [meta.id for meta in chapter.metas], number)
        conversations.set_instructions(connection, conversation.pk, instructions.encoded())
        runtime.summaries.start_due(connection, conversation.pk, credential, history)
        return directory.view(conversation)

    async with drafted(runtime.transactions, Batch(history, indexed)) as draft:
        return await runtime.transactions.write(partial(store, draft))


def _read(dialect: Dialect, fields: Fields, name: str, most: int) -> tuple[Instructions, History]:
    workload.spend(len(fields.get(name, b"")) * workload.PARSE_BYTE)
    with jsontext.reading_json():
        instructions, bodies = read_conversation(dialect, fields, name, "instructions", most)
    if instructions.field is not None and not dialect.instructions_field:
        raise Invalid("instructions", "belongs to other APIs; in `chat`, start with a system message")
    if not bodies:
        raise Invalid(name, "must hold at least one message besides the instructions")
    parsed = parse_messages(dialect, bodies, len(instructions.messages), name)
    return instructions, History([], []).extended(parsed, bodies)


def _read_chapters(dialect: Dialect, fields: Fields, most: int) -> list[History]:
    chapters = jsontext.split_array(fields.get("earlier_chapters", b"[]"))
    if chapters is None:
        raise Invalid("earlier_chapters", "must be a list of objects with `messages`")
    found = []
    for number, chapter in enumerate(chapters):
        name, members = f"earlier_chapters[{number}].messages", jsontext.split_object(chapter) or {}
        found.append(_read(dialect, {name: members.get("messages", b"null")}, name, most)[1])
        most -= len(found[-1])
    return found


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
        branches=_branches([row for row in rows if not (row.on_main or row.chapter)]),
        earlier_chapters=_earlier_chapters(rows),
        title=conversation.title if conversation.renamed else None,
        client=conversation.client,
        project=conversation.project,
        parent_id=conversation.parent_id,
        policy=jsontext.loads(conversation.policy),
        compactions=compactions.all_of(connection, conversation.pk, plan),
        summary=plan.summary.text if plan.summary else None,
        pinned_turns=sorted(plan.input.pinned),
    )


def _earlier_chapters(rows: list[MessageRow]) -> list[views.Chapter]:
    """Give each closed chapter whole, with what it repeats of an earlier one. Rows come parents first."""
    by_id, ends = {row.meta.id: row for row in rows}, {row.chapter: row for row in rows if row.chapter}
    chapters = []
    for _, end in sorted(ends.items()):
        held = [end]
        while parent := by_id.get(held[-1].parent_id):
            held.append(parent)
        held.reverse()
        chapters.append(
            views.Chapter([jsontext.loads(row.body) for row in held], [row.meta.id for row in held])
        )
    return chapters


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
