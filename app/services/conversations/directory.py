"""Listing workspaces, agents and conversations, and renaming or deleting a conversation."""

from app import lanes
from app.core.redaction import Redactor
from app.core.search_scope import SearchScope
from app.services.access import Caller, ConversationRef
from app.services.money.reports import spending
from app.services.pages import Page, moment
from app.services.runtime import Runtime
from app.store import charges, conversations, exchanges, scopes
from app.store.conversations import ConversationRecord
from app.store.conversations import Narrowing as Narrowing
from app.store.db.database import Connection
from app.views.access import Scope, ScopeList
from app.views.conversations import Conversation, ConversationList
from app.views.reading import Origins


async def scopes_in(runtime: Runtime, caller: Caller, workspace: str | None, page: Page) -> ScopeList:
    """List the agents of a workspace that the caller may see. If `workspace` is None, list workspaces."""
    own = caller.agent if workspace else caller.workspace
    rows = await runtime.transactions.read(
        lambda connection: scopes.names(connection, workspace, own, page.name(), page.limit + 1)
    )
    return ScopeList(*page.cut([Scope(name, moment(at)) for name, at in rows], lambda row: row.name))


async def conversations_in(
    runtime: Runtime, workspace: str, narrowing: Narrowing, page: Page, include_costs: bool
) -> ConversationList:
    before = page.time_and_number()
    if narrowing.query:
        await runtime.indexer.catch_up(SearchScope(workspace, narrowing.agent, narrowing.project))
    found = await runtime.transactions.read(
        lambda connection: conversations.newest(connection, workspace, narrowing, before, page.limit + 1),
        lanes.SCAN if narrowing.query else lanes.REST,
    )
    found, cursor = page.cut(found, lambda row: f"{row.updated_at!r}-{row.pk}")
    costs = {}
    if include_costs:
        sums = await runtime.transactions.read(
            lambda connection: charges.by_conversation(connection, [row.pk for row in found]), lanes.SCAN
        )
        costs = {row.id: spending(sums.get(row.pk, charges.Sums())) for row in found}
    return ConversationList([view(conversation) for conversation in found], cursor, costs)


async def origins_in(runtime: Runtime, workspace: str, agent: str | None) -> Origins:
    """List the clients and projects by which the list of conversations can be filtered."""
    rows = await runtime.transactions.read(
        lambda connection: conversations.origins(connection, workspace, agent)
    )
    return Origins(
        clients=sorted({row.client for row in rows if row.client}),
        projects=sorted({row.project for row in rows if row.project}),
        has_users=any(row.has_user for row in rows),
    )


async def describe(runtime: Runtime, ref: ConversationRef) -> Conversation:
    return view(await runtime.transactions.read(ref.find))


async def rename(runtime: Runtime, ref: ConversationRef, title: str) -> Conversation:
    def write(connection: Connection) -> ConversationRecord:
        conversation = ref.lock(connection)
        columns = conversations.titled(Redactor(conversation.redactions).text(title))
        conversations.change(connection, conversation.pk, **columns, renamed=True)
        return ref.find(connection)

    return view(await runtime.transactions.write(write))


async def delete(runtime: Runtime, ref: ConversationRef) -> None:
    await runtime.eraser.delete(ref)


def view(conversation: ConversationRecord) -> Conversation:
    return Conversation(
        id=conversation.id,
        workspace=conversation.workspace,
        agent=conversation.agent,
        api=conversation.api,
        model=exchanges.decode(conversation.latest).model or None,
        title=conversation.title,
        client=conversation.client,
        project=conversation.project,
        parent_id=conversation.parent_id,
        user=conversation.user,
        chapters=conversation.closed_chapters + 1,
        turns=conversation.turns,
        earlier_turns=conversation.earlier_turns,
        redactions=Redactor(conversation.redactions).texts,
        message_count=conversation.head_position + 1,
        last_message_id=conversation.head_id,
        created_at=moment(conversation.created_at),
        updated_at=moment(conversation.updated_at),
    )
