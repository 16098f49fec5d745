"""The responses to requests that had an `Idempotency-Key`."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, delete, select

from app.store.db.database import upsert
from app.store.tables.history import conversations
from app.store.tables.outages import kept_responses

_k = kept_responses.c
_BATCH = 100


class KeptResponse(NamedTuple):
    conversation_id: str
    request_digest: str
    hidden_turns: int
    content_type: bytes
    body: bytes


def by_key(connection: Connection, key: str) -> KeptResponse | None:
    chosen = select(conversations.c.id, _k.request_digest, _k.hidden_turns, _k.content_type, _k.body)
    row = connection.execute(chosen.join_from(kept_responses, conversations).where(_k.key == key)).first()
    return KeptResponse(*row) if row else None


def add(connection: Connection, key: str, conversation: int, response: KeptResponse) -> bool:
    """Store a response. Returns False if one is already stored under the key."""
    values = {name: value for name, value in response._asdict().items() if name in _k}
    insert = upsert(connection.dialect.name, kept_responses).on_conflict_do_nothing().returning(_k.key)
    row = {**values, "key": key, "conversation": conversation, "created_at": time.time()}
    return connection.execute(insert, row).first() is not None


def remove_older(connection: Connection, moment: float) -> int:
    """Delete a batch of the responses stored before a moment, and return how many were deleted."""
    chosen = select(_k.key).where(_k.created_at < moment).limit(_BATCH)
    return connection.execute(delete(kept_responses).where(_k.key.in_(chosen))).rowcount
