"""Who is calling, and what they may reach."""

import hashlib
import hmac
from dataclasses import dataclass
from functools import partial

from cachetools import TTLCache

from app import lanes
from app.errors import DatabaseUnavailable, Forbidden, NotFound, Unauthorized
from app.services.transactions import UnitOfWork
from app.store import conversations, copies, keys
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

# A revoked key works for this long on the replicas that have just seen it.
_CACHED_SECONDS = 2
_RECENT_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Caller:
    """The scope of a key. The admin has none, and nor has anyone while authentication is off."""

    workspace: str | None = None
    agent: str | None = None
    key_id: str | None = None

    def require_admin(self) -> None:
        if self.workspace:
            raise Forbidden("Only the admin key may do this.")

    def require_workspace(self, workspace: str) -> None:
        if self.workspace not in (None, workspace):
            raise Forbidden("This key belongs to another workspace.")

    def require_agent(self, agent: str) -> None:
        if self.agent not in (None, agent):
            raise Forbidden(f"This key reaches only what belongs to the agent {self.agent}.")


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
    def __init__(self, transactions: UnitOfWork, admin_key: str | None, through_outages: bool) -> None:
        """With `through_outages`, a key that was recently verified gets in while the database is out."""
        self._transactions = transactions
        self._admin_key = admin_key.encode() if admin_key else None
        self._callers: TTLCache[str, Caller] = TTLCache(10_000, _CACHED_SECONDS)
        self._through_outages = through_outages
        self._verified: TTLCache[str, Caller] = TTLCache(10_000, _RECENT_SECONDS)

    async def authenticate(self, offered: list[bytes]) -> Caller:
        """Find whose key was offered. Anthropic's clients may fill both headers, so either can hold it."""
        if not self._admin_key:
            return Caller()
        if any(hmac.compare_digest(key, self._admin_key) for key in offered):
            return Caller()
        digests = [digest_of_key(key) for key in offered]
        try:
            for digest in digests:
                if caller := await self._holder(digest):
                    return caller
        except DatabaseUnavailable:
            if caller := next(filter(None, map(self._verified.get, digests)), None):
                return caller
            raise
        if offered:
            raise Unauthorized("This is not a Cutline key, or it has been revoked.")
        raise Unauthorized(
            "Send a Cutline key, as `Authorization: Bearer KEY`, `x-api-key` or `X-Cutline-Key`."
        )

    def is_ours(self, key: bytes) -> bool:
        """Tell a key that only Cutline takes, valid or not, from a provider's."""
        return key.startswith(b"cutline-") or hmac.compare_digest(key, self._admin_key or b"")

    async def _holder(self, digest: str) -> Caller | None:
        caller = self._callers.get(digest)
        if not caller:
            record = await self._transactions.read(partial(keys.by_digest, digest=digest), lanes.LOOP)
            if record:
                caller = self._callers[digest] = Caller(record.workspace, record.agent, record.id)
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
        """Have every key checked again, as after one is revoked."""
        self._callers.clear()


def digest_of_key(key: bytes) -> str:
    """Hash a key. It is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key).hexdigest()
