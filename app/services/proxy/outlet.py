"""The response to a chat request, which one attempt may open and another finish."""

from app.dialects.base import Dialect
from app.errors import CutlineError, UpstreamFailed
from app.services.proxy.client import Responder
from app.upstream.client import Headers
from app.upstream.overflow import error_message

_LONGEST_MESSAGE = 2000


class Outlet:
    """A Responder. Once it has opened a stream, whatever is not a stream goes out as an error event."""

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
            await self.fail(UpstreamFailed(error_message(body)[:_LONGEST_MESSAGE], code="upstream_error"))

    async def fail(self, error: CutlineError) -> None:
        """End an open stream with an error event. With none open, raise the error."""
        if not self.opened:
            raise error
        await self.write(self._dialect.error_event(error), last=True)

    def mark_unmanaged(self) -> None:
        """Tell the client that this exchange is not stored."""
        self.headers[b"x-context-managed"] = b"false"
