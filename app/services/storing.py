"""Putting a history into a conversation, for the proxy and for imports."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from app.core.history import History, resume_key
from app.core.messages import Reading
from app.dialects.base import Dialect
from app.jsontext import Encoded
from app.services.drafts import Draft
from app.store import conversations, messages, search
from app.store.conversations import ConversationRecord
from app.store.database import Connection
from app.store.messages import Indexed

_TITLE_CHARACTERS = 120


def index(readings: Iterable[Reading]) -> Iterator[Indexed]:
    return (Indexed(search.terms_of(reading.transcript), reading.item_id) for reading in readings)


def index_bodies(dialect: Dialect, bodies: Sequence[Encoded]) -> Iterator[Indexed]:
    return index(dialect.read_encoded(body) for body in bodies)


def start_of(dialect: Dialect, history: History) -> dict[str, Any]:
    """The conversation's columns that follow from how its main branch starts."""
    first_turn = zip(*history.read(0, history.turn_start(2)), strict=True)
    question = next((body for entry, body in first_turn if entry.role == "user"), None)
    text = dialect.read_encoded(question).transcript if question else ""
    title = " ".join(text[: 4 * _TITLE_CHARACTERS].split())[:_TITLE_CHARACTERS]
    return {"root_id": history[0].id, "title": title}


def end_of(history: History, last: Reading) -> dict[str, Any]:
    """The conversation's columns that follow from how its main branch ends."""
    head = history.last
    key = resume_key(history, head.position, last)
    return {"head_id": head.id, "head_position": head.position, "turns": head.turn, "resume_key": key}


def create(
    connection: Connection,
    dialect: Dialect,
    history: History,
    indexed: Sequence[Indexed],
    draft: Draft | None,
    **columns: Any,
) -> ConversationRecord | None:
    """A conversation that holds the history, whose start may be in a draft. None if the id is taken."""
    now = time.time()
    conversation = ConversationRecord(
        pk=0, marked=False, created_at=now, updated_at=now, **start_of(dialect, history), **columns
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
    indexed: Sequence[Indexed],
    on_main: bool = True,
) -> None:
    """Store the history from `start` on. `indexed` was made beforehand, for its last messages."""
    prepared_from = len(history) - len(indexed)
    missing = index_bodies(dialect, history.read(start, prepared_from)[1]) if start < prepared_from else []
    needed = [*missing, *indexed[max(start - prepared_from, 0) :]]
    messages.add(connection, conversation, history, start, needed, on_main, time.time())
