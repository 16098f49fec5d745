"""Putting a history into a conversation, for the proxy and for imports."""

import time
from collections.abc import Sequence
from typing import Any

from app import workload
from app.core.history.branch import History
from app.core.history.message import ParsedMessage
from app.dialects.base import Dialect
from app.jsontext import Encoded
from app.services.drafts import Draft
from app.store import conversations, messages, search
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.messages import SearchKeys


def search_keys(message: ParsedMessage) -> SearchKeys:
    return SearchKeys(search.terms_of(message.transcript), message.item_id)


async def index(dialect: Dialect, bodies: Sequence[Encoded]) -> list[SearchKeys]:
    """Work out what messages are found by, ahead of the write that stores them, which others wait for."""
    return await workload.run_each(lambda body: search_keys(dialect.parse_encoded(body)), bodies)


def titled(title: str) -> dict[str, Any]:
    """Give the conversation's columns for a title."""
    return {"title": title, "title_terms": search.terms_of(title)}


def ends_of(history: History) -> dict[str, Any]:
    """Give the conversation's columns that follow from how its main branch starts and ends."""
    head = history.last
    turns = head.turn if history else 0
    return {
        "root_id": history[0].id if history else "",
        "head_id": head.id,
        "head_position": head.position,
        "turns": turns,
    }


def create(
    connection: Connection,
    dialect: Dialect,
    history: History,
    indexed: Sequence[SearchKeys],
    draft: Draft | None,
    **columns: Any,
) -> ConversationRecord | None:
    """Store a history, whose start may be in a draft, as a conversation. None if the id is taken."""
    now = time.time()
    conversation = ConversationRecord(
        pk=0, marked=False, created_at=now, updated_at=now, **ends_of(history), **columns
    )
    if not conversations.create(connection, conversation):
        return None
    stored = draft.length if draft and conversations.adopt_draft(connection, conversation, draft.pk) else 0
    add_messages(connection, dialect, conversation.pk, history, stored, indexed)
    return conversation


def add_messages(
    connection: Connection,
    dialect: Dialect,
    conversation: int,
    history: History,
    start: int,
    indexed: Sequence[SearchKeys],
    on_main: bool = True,
) -> None:
    """Store the history from `start` on. `indexed` was made beforehand, for its last messages."""
    prepared_from = len(history) - len(indexed)
    missing = [search_keys(dialect.parse_encoded(body)) for body in history.read(start, prepared_from)[1]]
    needed = [*missing, *indexed[max(start - prepared_from, 0) :]]
    messages.add(connection, conversation, history, start, needed, on_main, time.time())
