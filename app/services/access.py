"""Authenticating callers, and checking what they may access."""

import hashlib
import hmac
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from math import inf
from typing import NamedTuple

from cachetools import TTLCache

from app import jsontext, lanes, logs
from app.errors import DatabaseUnavailable, Forbidden, NotFound, Unauthorized
from app.services.money.spending import Spending
from app.services.pages import moment
from app.services.transactions import UnitOfWork
from app.store import conversations, copies, keys
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.keys import KeyRecord
from app.upstream.client import Headers

# A revoked key still works for this long on a replica that has it cached.
_CACHED_SECONDS = 2
_RECENT_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Caller:
    """What a key may access. The admin has no limits, and nor has anyone while authentication is off."""

    workspace: str | None = None
    agent: str | None = None
    key_id: str | None = None
    only_chats: bool = False
    expires_at: float = inf
    models: tuple[str, ...] | None = None
    monthly_usd: float | None = None
    read_at: float = inf
    """When its key was last looked up."""

    @classmethod
    def of(cls, key: KeyRecord, read_at: float = inf) -> "Caller":
        models = tuple(jsontext.loads(key.models)) if key.models else None
        limits = key.access == "chat", key.expires_at or inf, models, key.monthly_usd
        return cls(key.workspace, key.agent, key.id, *limits, read_at)

    @property
    def chat_key_id(self) -> str | None:
        """The key's id, if it reaches only the conversations that it began."""
        return self.key_id if self.only_chats else None

    @property
    def limited_key_id(self) -> str | None:
        """The key's id, if it has a list of models or a budget."""
        return self.key_id if self.models or self.monthly_usd is not None else None

    def may_use(self, model: str) -> bool:
        return not self.models or any(fnmatchcase(model, glob) for glob in self.models)

    def require_full_access(self) -> None:
        if self.only_chats:
            raise Forbidden("This is a `chat` key, which reaches only the proxy's routes.", code="chat_key")

    def require_admin(self) -> None:
        if self.workspace:
            raise Forbidden("Only the admin key may do this.")

    def require_workspace(self, workspace: str) -> None:
        if self.workspace not in (None, workspace):
            raise Forbidden("This key belongs to another workspace.")

    def require_agent(self, agent: str) -> None:
        if self.agent not in (None, agent):
            raise Forbidden(f"This key reaches only what belongs to the agent {self.agent}.")


class Requester(NamedTuple):
    """The caller for whom a summary is written: its provider credential, and the key whose limits apply."""

    credential: Headers
    limited_key_id: str | None


@dataclass(frozen=True, slots=True)
class ConversationRef:
    """A conversation as a caller names it."""

    caller: Caller
    workspace: str
    id: str

    def find(self, connection: Connection) -> ConversationRecord:
        return self._checked(conversations.by_id(connection, self.workspace, self.id))

    def lock(self, connection: Connection) -> ConversationRecord:
        return self._checked(conversations.lock(connection, self.find(connection).pk))

    def _checked(self, conversation: ConversationRecord | None) -> ConversationRecord:
        if not conversation:
            message = f"The workspace {self.workspace} has no conversation {self.id}."
            raise NotFound(message, code="conversation_not_found")
        self.caller.require_agent(conversation.agent)
        return conversation


class Authenticator:
    def __init__(
        self, transactions: UnitOfWork, spending: Spending, admin_key: str | None, through_outages: bool
    ) -> None:
        """With `through_outages`, a recently verified key is accepted while the database is unavailable."""
        self._transactions = transactions
        self._spending = spending
        self._admin_key = admin_key.encode() if admin_key else None
        self._callers: TTLCache[str, Caller] = TTLCache(10_000, _CACHED_SECONDS)
        self._through_outages = through_outages
        self._verified: TTLCache[str, Caller] = TTLCache(10_000, _RECENT_SECONDS)

    async def authenticate(self, offered: list[bytes]) -> Caller:
        """Return the caller whose key was offered.

        Anthropic's clients may fill both key headers, so every offered value is tried.
        """
        if not self._admin_key:
            return Caller()
        if any(hmac.compare_digest(key, self._admin_key) for key in offered):
            return Caller()
        digests = [digest_of_key(key) for key in offered]
        try:
            for digest in digests:
                if caller := await self._look_up(digest):
                    return _unexpired(caller)
        except DatabaseUnavailable:
            if caller := next(filter(None, map(self._verified.get, digests)), None):
                return _unexpired(caller)
            raise
        if offered:
            raise Unauthorized("This is not a Cutline key, or it has been revoked.")
        raise Unauthorized(
            "Send a Cutline key, as `Authorization: Bearer KEY`, `x-api-key` or `X-Cutline-Key`."
        )

    def is_ours(self, key: bytes) -> bool:
        """Tell whether a key is meant for Cutline, even if it is invalid, rather than for a provider."""
        return key.startswith(b"cutline-") or hmac.compare_digest(key, self._admin_key or b"")

    async def _look_up(self, digest: str) -> Caller | None:
        caller = self._callers.get(digest)
        if not caller:
            now = time.time()
            record = await self._transactions.read(partial(keys.by_digest, digest=digest), lanes.LOOP)
            if record:
                caller = self._callers[digest] = Caller.of(record, now)
                self._spending.note(record.id, record.spent_month, record.spent_usd)
            if caller and self._through_outages:
                self._verified[digest] = caller
            else:
                self._verified.pop(digest, None)
        return caller

    async def verify_again(self) -> None:
        """Drop the recently verified keys that have been revoked since, on any replica."""
        if digests := set(self._verified):
            valid = await self._transactions.read(
                lambda connection: copies.valid_digests(connection, digests)
            )
            for digest in digests - valid:
                self._verified.pop(digest, None)

    def forget_verified(self) -> None:
        self._verified.clear()

    def forget(self) -> None:
        """Empty the cache of callers, so that every key is looked up again after a revocation."""
        self._callers.clear()


def _unexpired(caller: Caller) -> Caller:
    if caller.expires_at <= time.time():
        logs.note(key_id=caller.key_id, workspace=caller.workspace)
        raise Unauthorized(f"This key expired at {moment(caller.expires_at):%Y-%m-%d %H:%M:%S} UTC.")
    return caller


def digest_of_key(key: bytes) -> str:
    """Hash a key. It is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key).hexdigest()
