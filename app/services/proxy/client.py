"""The client's end of a proxied request, with nothing of the web framework in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from app.core.history.message import Api
from app.dialects.requests import RequestBody
from app.names import digest
from app.services.access import Caller
from app.upstream.client import Headers, Upstream, UpstreamResponse


@dataclass(slots=True)
class ClientRequest:
    """A request as it arrived: who sent it, what its headers say, and its body."""

    caller: Caller
    workspace: str
    agent: str
    conversation_id: str | None
    id_is_foreign: bool
    """The id came in a known client's own header, so it may span APIs."""
    append: bool
    run: str | None
    """A tag by which a report can be narrowed."""
    all_headers: Mapping[bytes, bytes]
    headers: Headers
    """Those that go upstream."""
    credential: Headers
    query: str
    body: bytes

    def owner(self, body: RequestBody) -> dict[str, str]:
        """Give what a request with no id must share with the conversation that it continues."""
        user = body.user and digest(body.user)
        return {
            "workspace": self.workspace,
            "agent": self.agent,
            "api": body.dialect.api,
            "user_digest": user,
        }

    async def pass_on(
        self, upstream: Upstream, method: str, path: str, api: Api | None, body: bytes
    ) -> UpstreamResponse:
        return await upstream.call(
            method,
            path,
            api=api,
            credential=self.credential,
            headers=self.headers,
            query=self.query,
            body=body,
        )


class Responder(Protocol):
    """Writes the response to the client."""

    headers: dict[bytes, bytes]
    """Cutline's own reply headers. They go with an error too."""

    async def start(self, status: int, headers: Headers) -> None: ...
    async def write(self, data: bytes, *, last: bool = False) -> None: ...
    async def respond(self, status: int, headers: Headers, body: bytes) -> None: ...
