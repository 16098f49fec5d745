"""The clients that Cutline recognises. Each has a module of its own."""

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
# The headers in which gateways and other clients send a conversation's id.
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
    """Return the conversation's id from a known client's header, or else from a common session header."""
    own = (client.conversation_id(headers) for client in KNOWN.values())
    return next(filter(None, [*own, *map(headers.get, _ID_HEADERS)]), None)


def is_session_data(user: str) -> bool:
    """Tell whether a request's `user` field holds a client's session data rather than a person's name.

    Only the value's format is checked, since a gateway may drop the headers that identify the client.
    """
    return any(client.is_session_data(user[:LONGEST_USER]) for client in KNOWN.values())


def author_of(texts: Sequence[str]) -> KnownClient | None:
    """Identify the client of a stored conversation from its opening texts, without any headers."""
    return next(
        (each for each in KNOWN.values() if each.signature and any(map(each.signature.search, texts))), None
    )
