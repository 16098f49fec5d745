"""The clients that Cutline knows, a file for each."""

from collections.abc import Sequence

from app.clients.aider import Aider
from app.clients.base import KnownClient, RequestHeaders
from app.clients.claude_code import ClaudeCode
from app.clients.codex import Codex
from app.clients.open_webui import OpenWebUI
from app.clients.opencode import Opencode
from app.core.client import ANY_CLIENT, Client
from app.dialects.requests import RequestBody
from app.names import LONGEST_USER

KNOWN: dict[str, KnownClient] = {
    each.name: each for each in (ClaudeCode(), Codex(), Opencode(), OpenWebUI(), Aider())
}
# Where gateways and other clients name their conversations.
_ID_HEADERS = (
    b"x-session-id",
    b"x-session-affinity",
    b"x-litellm-session-id",
    b"helicone-session-id",
    b"session-id",
    b"session_id",
)


def sender_of(headers: RequestHeaders, request: RequestBody) -> KnownClient | None:
    return next((client for client in KNOWN.values() if client.sent(headers, request)), None)


def named(name: str | None) -> Client:
    return KNOWN.get(name or "", ANY_CLIENT)


def conversation_id(headers: RequestHeaders) -> bytes | None:
    """Find the id that a client gives its conversation, in a header of its own."""
    own = (client.conversation_id(headers) for client in KNOWN.values())
    return next(filter(None, [*own, *map(headers.get, _ID_HEADERS)]), None)


def is_session_data(user: str) -> bool:
    """Tell a `user` that names no person. Its shape decides, since a gateway may drop a client's headers."""
    return any(client.is_session_data(user[:LONGEST_USER]) for client in KNOWN.values())


def author_of(texts: Sequence[str]) -> KnownClient | None:
    """Tell whose conversation it is from its opening texts alone."""
    return next(
        (each for each in KNOWN.values() if each.signature and any(map(each.signature.search, texts))), None
    )
