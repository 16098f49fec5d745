"""The client's request and the response to it, independent of the web framework."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import unquote_to_bytes

from app import clients, lanes, traces
from app.core.history.message import Api
from app.dialects.base import Dialect
from app.dialects.requests import RequestBody, read_request
from app.errors import CutlineError, UpstreamFailed
from app.lanes import Lane
from app.names import LONGEST_NAME, LONGEST_USER, user_digest
from app.services.access import Caller, Requester
from app.store.charges import Payer
from app.store.conversations import RequestScope
from app.upstream.client import Headers, Upstream, UpstreamResponse
from app.upstream.overflow import error_message

SMALL_BYTES, SMALL_MESSAGES = 500_000, 1000
"""Parsing and planning a history within both limits takes a few tens of milliseconds."""
_LONGEST_ERROR = 2000


@dataclass(slots=True)
class ClientRequest:
    """A request as it arrived: who sent it, what its headers say, and its body."""

    caller: Caller
    workspace: str
    agent: str
    conversation_id: str | None
    id_is_foreign: bool
    """Whether the id came in a known client's own header. Such an id may be used with several APIs."""
    append: bool
    """Whether the request holds only new messages (`X-History: append`)."""
    run: str | None
    """The id of the run that the request belongs to. Reports can be filtered by it."""
    folder: str | None
    """Identifies the working folder, which distinguishes two projects with the same name."""
    user: str
    """The value of `X-User-Id`, or empty."""
    all_headers: Mapping[bytes, bytes]
    headers: Headers
    """The headers that are forwarded to the upstream."""
    credential: Headers
    query: str
    body: bytes
    deployment: str = ""
    """The deployment that the `AzureOpenAI` client names in its path."""
    started_at: float = field(default_factory=time.time)

    @property
    def body_lane(self) -> Lane:
        """The lane for work that reads only the body."""
        return lanes.LOOP if len(self.body) <= SMALL_BYTES else lanes.LARGE_CHAT

    @property
    def project(self) -> str | None:
        """The name in `X-Project`. A malformed or long name is repaired, so it never fails a request."""
        name = unquote_to_bytes(self.all_headers.get(b"x-project", b"")).decode(errors="replace")
        return name.strip()[:LONGEST_NAME] or None

    @property
    def payer(self) -> Payer:
        return Payer(None, self.workspace, self.agent, self.caller.key_id or "", self.run or "", self.project)

    @property
    def scope(self) -> RequestScope:
        return RequestScope(self.workspace, self.caller.agent, self.caller.chat_key_id)

    @property
    def requester(self) -> Requester:
        return Requester(self.credential, self.caller.limited_key_id)

    def read(self, dialect: Dialect, most_messages: int) -> RequestBody:
        """Split the body of a chat request into fields and messages, and determine its end user."""
        body = read_request(dialect, self.body, most_messages)
        if given := self.user or body.user:
            is_person = self.user or not clients.is_session_data(given)
            body.user = given[:LONGEST_USER] if is_person else ""
            # With no id, a client's session data still tells two conversations apart.
            body.user_digest = user_digest(given) if is_person or not self.conversation_id else ""
        return body

    def owner(self, body: RequestBody) -> dict[str, str]:
        """Return what a request with no id must share with the conversation that it continues."""
        owner = {
            "workspace": self.workspace,
            "agent": self.agent,
            "api": body.dialect.api,
            "user_digest": body.user_digest,
        }
        return {**owner, "key_id": key_id} if (key_id := self.caller.chat_key_id) else owner

    async def pass_on(
        self, upstream: Upstream, method: str, path: str, api: Api | None, body: bytes
    ) -> UpstreamResponse:
        """Call the upstream with `body`, and with this request's credential, headers and query."""
        return await upstream.call(
            method,
            upstream.path_for(path, self.deployment),
            api=api,
            credential=self.credential,
            headers=self.headers,
            query=self.query,
            body=body,
        )


class Responder(Protocol):
    """Writes the response to the client."""

    headers: dict[bytes, bytes]
    """Cutline's own response headers. They are also sent with an error."""

    async def start(self, status: int, headers: Headers) -> None:
        """Send the status and headers of a response whose body follows through `write`."""

    async def write(self, data: bytes, *, last: bool = False) -> None:
        """Send a piece of the body. `last` ends the response."""

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        """Send a complete response."""


class ResponseWriter:
    """Writes the response to a chat request, which one upstream attempt may open and another finish.

    Once a stream is open its status cannot change, so a response that is not a stream becomes an error event.
    """

    def __init__(self, responder: Responder, dialect: Dialect) -> None:
        self._responder = responder
        self._dialect = dialect
        self.headers = responder.headers
        self.opened = False

    async def start(self, status: int, headers: Headers) -> None:
        if not self.opened:
            self.opened = True
            await self._responder.start(status, headers)

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._responder.write(data, last=last)

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        if not self.opened:
            await self._responder.respond(status, headers, body)
        elif b"event-stream" in dict(headers).get(b"content-type", b""):
            await self.write(body, last=True)
        else:
            # Clients match the wording of an error to recover from it.
            await self.fail(UpstreamFailed(error_message(body)[:_LONGEST_ERROR], code="upstream_error"))

    async def fail(self, error: CutlineError) -> None:
        """End an open stream with an error event. With none open, raise the error."""
        if not self.opened:
            raise error
        traces.note_error(error.code)
        await self.write(self._dialect.error_event(error), last=True)

    def mark_unmanaged(self) -> None:
        """Tell the client that this exchange is not stored."""
        self.headers[b"x-context-managed"] = b"false"
