"""`Idempotency-Key`: a request that is sent again gets the first one's response."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from app import jsontext, lanes
from app.dialects.requests import RequestBody
from app.errors import Conflict, Invalid
from app.names import digest
from app.services.transactions import UnitOfWork
from app.store import kept_responses
from app.store.db.database import Connection
from app.store.kept_responses import KeptResponse

HEADER = b"idempotency-key"
_KEPT_SECONDS = 24 * 3600


class RequestKey(NamedTuple):
    """Two hashes: one of the idempotency key with its conversation, and one of the request's body."""

    key: str
    request_digest: str


class AnsweredMeanwhile(Conflict):
    code = "idempotency_conflict"

    def __init__(self) -> None:
        super().__init__(
            "Another request with this Idempotency-Key was stored first. Send it again for that reply."
        )


def request_key(
    given: bytes, owner: dict[str, str], conversation_id: str | None, body: RequestBody
) -> RequestKey:
    """Hash a request's key and parsed body, so that the formatting of its JSON does not matter.

    A conversation with no id is identified by its owner and its first message or previous response.
    """
    with jsontext.reading_json():
        fields = {name: jsontext.loads(value) for name, value in body.fields.items()}
        start = body.dialect.previous_response(body.fields) or [*map(jsontext.loads, body.bodies[:1])]
        scope = [owner[name] for name in ("workspace", "agent", "key_id") if name in owner]
        conversation = [*scope, conversation_id] if conversation_id else [owner, start]
        key, request = [conversation, given.decode("latin-1")], [body.dialect.api, fields]
        return RequestKey(*(digest(json.dumps(each, sort_keys=True)) for each in (key, request)))


class KeptResponses:
    def __init__(self, transactions: UnitOfWork) -> None:
        self._transactions = transactions
        self._in_progress: dict[str, asyncio.Event] = {}

    @contextlib.asynccontextmanager
    async def in_turn(self, key: RequestKey) -> AsyncIterator[None]:
        """Run the block once no other request with this key is in progress in this process."""
        while earlier := self._in_progress.get(key.key):
            await earlier.wait()
        self._in_progress[key.key] = asyncio.Event()
        try:
            yield
        finally:
            self._in_progress.pop(key.key).set()

    async def find(self, key: RequestKey) -> KeptResponse | None:
        kept = await self._transactions.read(
            lambda connection: kept_responses.by_key(connection, key.key), lanes.CHAT
        )
        if kept and kept.request_digest != key.request_digest:
            raise Invalid("Idempotency-Key", "was used in this conversation with a different body")
        return kept

    def keep(
        self, connection: Connection, key: RequestKey, conversation: int, response: KeptResponse
    ) -> None:
        """Store a response in the write that stores its turn. Raises if another process was first."""
        if not kept_responses.add(connection, key.key, conversation, response):
            raise AnsweredMeanwhile

    async def remove_expired(self) -> None:
        moment = time.time() - _KEPT_SECONDS
        while await self._transactions.write(
            lambda connection: kept_responses.remove_older(connection, moment), lanes.UPKEEP
        ):
            pass
