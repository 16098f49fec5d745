"""Importing a conversation."""

from typing import NamedTuple

from app import clients, jsontext, lanes
from app.core.history import naming
from app.core.history.branch import History
from app.core.history.message import Api
from app.core.planning.state import ExchangeStats
from app.dialects import DIALECTS
from app.dialects.base import Dialect, Fields
from app.dialects.requests import Instructions, parse_messages, read_conversation
from app.errors import Conflict, Invalid
from app.names import user_digest
from app.services.access import ConversationRef, Requester
from app.services.conversations import directory
from app.services.runtime import Runtime
from app.store import conversations, messages, scopes
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.views import conversations as views


class About(NamedTuple):
    """The metadata that an import supplies for its conversation."""

    agent: str
    api: Api
    title: str | None
    client: str | None
    project: str | None
    parent_id: str | None
    user: str | None


async def import_conversation(
    runtime: Runtime, ref: ConversationRef, about: About, fields: Fields, requester: Requester
) -> views.Conversation:
    """Store a history as a new conversation."""
    dialect, client, max_messages = (
        DIALECTS[about.api],
        clients.named(about.client),
        runtime.settings.max_messages,
    )
    instructions, history = await lanes.IMPORT.run(
        lambda: _read_history(dialect, fields, "messages", max_messages)
    )
    earlier = await lanes.IMPORT.run(lambda: _read_chapters(dialect, fields, max_messages - len(history)))
    instructions_digest = instructions.digest(dialect)
    user = user_digest(about.user) if about.user else ""
    owner = {"workspace": ref.workspace, "agent": about.agent, "api": about.api, "user_digest": user}

    def store(connection: Connection) -> ConversationRecord:
        scopes.ensure(connection, ref.workspace, about.agent)
        title = about.title or naming.title_of([*earlier, history][0], dialect.parse_encoded, client)
        conversation = conversations.create(
            connection,
            history,
            id=ref.id,
            **owner,
            **conversations.titled(title),
            renamed=bool(about.title),
            client=client.name,
            project=about.project or None,
            parent_id=about.parent_id,
            user=about.user or None,
            key_id=ref.caller.key_id or "",
            closed_chapters=len(earlier),
            earlier_turns=sum([chapter.last.turn for chapter in earlier]),
            resume_key=naming.resume_key(owner, history, len(history) - 1, dialect.parse_encoded, client),
            latest=jsontext.dumps(
                ExchangeStats(overhead=instructions.tokens(), instructions_digest=instructions_digest)
            ),
            policy=b"{}",
            totals=b"{}",
        )
        if not conversation:
            problem = f"The conversation {ref.find(connection).id} exists. Delete it, or choose another id."
            raise Conflict(problem, code="conversation_exists")
        messages.add(connection, conversation.pk, history, 0, dialect.item_id)
        for number, chapter in enumerate(earlier, 1):
            messages.add(connection, conversation.pk, chapter, 0, dialect.item_id, on_main=False)
            messages.put_in_chapter(connection, conversation.pk, chapter.metas, number)
        conversations.set_instructions(connection, conversation.pk, instructions.encoded())
        return conversation

    conversation = await runtime.transactions.write(store, lanes.IMPORT)
    runtime.indexer.start_soon()
    await runtime.summaries.start_if_due(conversation.pk, requester, lanes.IMPORT)
    return directory.view(conversation)


def _read_history(
    dialect: Dialect, fields: Fields, name: str, max_messages: int
) -> tuple[Instructions, History]:
    with jsontext.reading_json():
        instructions, bodies = read_conversation(dialect, fields, name, "instructions", max_messages)
    if instructions.field is not None and not dialect.instructions_field:
        raise Invalid("instructions", "belongs to other APIs; in `chat`, start with a system message")
    if not bodies:
        raise Invalid(name, "must hold at least one message besides the instructions")
    parsed = parse_messages(dialect, bodies, len(instructions.messages), name)
    return instructions, History([], []).extended(parsed, bodies)


def _read_chapters(dialect: Dialect, fields: Fields, max_messages: int) -> list[History]:
    chapters = jsontext.split_array(fields.get("earlier_chapters", b"[]"))
    if chapters is None:
        raise Invalid("earlier_chapters", "must be a list of objects with `messages`")
    found = []
    for number, chapter in enumerate(chapters):
        name, members = f"earlier_chapters[{number}].messages", jsontext.split_object(chapter) or {}
        found.append(_read_history(dialect, {name: members.get("messages", b"null")}, name, max_messages)[1])
        max_messages -= len(found[-1])
    return found
