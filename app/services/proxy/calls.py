"""The two ends of a proxied request, with nothing of the web framework in them."""

from dataclasses import dataclass
from typing import Protocol

from app.dialects.parsing import ModelRequest
from app.names import digest
from app.services.access import Caller
from app.upstream.client import Answer, Headers, Upstream
from app.views import Api

_LARGE_BYTES = 4_000_000


@dataclass(slots=True)
class Call:
    caller: Caller
    workspace: str
    agent: str
    conversation_id: str | None
    id_is_foreign: bool
    """The id came in a known client's own header, so it may span APIs."""
    append: bool
    headers: Headers
    """Those that go upstream."""
    credential: Headers
    query: str
    body: bytes

    @property
    def is_large(self) -> bool:
        """Work on it then runs in a thread, so that it does not hold up other requests."""
        return len(self.body) > _LARGE_BYTES

    async def pass_on(
        self, upstream: Upstream, method: str, path: str, api: Api | None, body: bytes
    ) -> Answer:
        return await upstream.call(
            method,
            path,
            api=api,
            credential=self.credential,
            headers=self.headers,
            query=self.query,
            body=body,
        )


def owner_of(call: Call, request: ModelRequest) -> dict[str, str]:
    """What a request with no id must share with the conversation that it continues."""
    user = request.user and digest(request.user)
    return {"workspace": call.workspace, "agent": call.agent, "api": request.dialect.api, "user_digest": user}


class Client(Protocol):
    headers: dict[bytes, bytes]
    """Cutline's own reply headers. They go with an error too."""

    async def start(self, status: int, headers: Headers) -> None: ...
    async def write(self, data: bytes, *, last: bool = False) -> None: ...
    async def respond(self, status: int, headers: Headers, body: bytes) -> None: ...


@dataclass(slots=True)
class Rejection:
    """An upstream's error, held back from the client in case a retry cures it."""

    status: int
    headers: Headers
    body: bytes
    error: bytes
    """The part of the body that tells the error."""
