"""Listing a conversation's side requests."""

from app.core.client import SideKind
from app.dialects import DIALECTS
from app.services.access import ConversationRef
from app.services.pages import Page, moment
from app.services.runtime import Runtime
from app.store import exchanges, messages
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.exchanges import ExchangeRecord
from app.views import conversations as views

_CHARACTERS, _LAST_MESSAGES = 4000, 8


async def page_of(runtime: Runtime, ref: ConversationRef, page: Page) -> views.SideRequestList:
    before = page.number()

    def read(connection: Connection) -> views.SideRequestList:
        conversation = ref.find(connection)
        found = exchanges.side_requests(connection, conversation.pk, before, page.limit + 1)
        found, cursor = page.cut(found, lambda each: each[1].pk)
        return views.SideRequestList([_view(connection, conversation, *each) for each in found], cursor)

    return await runtime.transactions.read(read)


def _view(
    connection: Connection, conversation: ConversationRecord, kind: SideKind, exchange: ExchangeRecord
) -> views.SideRequest:
    """Describe a side request, walking back from its reply to find the answer and the question."""
    text_by_role, message_id, stats = dict[str, str](), exchange.anchor.id, exchange.stats
    for _ in range(_LAST_MESSAGES):
        if "user" in text_by_role or not (row := messages.by_id(connection, conversation.pk, message_id)):
            break
        role = "user" if row.meta.role == "tool" else row.meta.role
        if text := DIALECTS[conversation.api].parse_encoded(row.body).text:
            text_by_role.setdefault(role, text[:_CHARACTERS])
        message_id = row.parent_id
    return views.SideRequest(
        id=str(exchange.pk),
        kind=kind,
        model=stats.model,
        question=text_by_role.get("user", ""),
        answer=text_by_role.get("assistant", ""),
        prompt_tokens=stats.usage.prompt,
        completion_tokens=stats.usage.completion,
        created_at=moment(exchange.created_at),
    )
