"""The send step: calling the upstream, and passing its reply on."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from app.dialects.base import Dialect, Reply
from app.dialects.decoding import decode_reply
from app.errors import CutlineError
from app.services.proxy.client import ResponseWriter
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.render import UpstreamRequest
from app.services.proxy.streaming import StreamRelay
from app.upstream.client import Upstream, UpstreamError, UpstreamResponse


@dataclass(slots=True)
class BodyRelay:
    """Passes on a response that is no stream, in the same steps as a `StreamRelay`."""

    dialect: Dialect
    response: UpstreamResponse
    writer: ResponseWriter
    body: bytes = b""

    async def receive(self) -> Reply | UpstreamError:
        response = self.response
        self.body = body = await response.read()
        # A whole reply cannot go into the stream that an earlier attempt opened.
        usable = response.ok and not self.writer.opened
        reply = self.dialect.reply(decode_reply(body) or {}) if usable else Reply()
        return reply if reply.messages else UpstreamError(response.status, response.headers, body, body)

    async def fail(self, error: CutlineError) -> None:
        raise error

    async def finish(self, stored: bool = True) -> None:
        await self.writer.respond(self.response.status, self.response.headers, self.body)


@asynccontextmanager
async def send(
    upstream: Upstream,
    request: ParsedRequest,
    outgoing: UpstreamRequest,
    writer: ResponseWriter,
    keeps_body: bool,
) -> AsyncIterator[BodyRelay | StreamRelay]:
    """Call the upstream, and yield the relay for its response. The call ends with the block."""
    dialect = request.dialect
    response = await request.client.pass_on(upstream, "POST", dialect.path, dialect.api, outgoing.body)
    try:
        if response.ok and (response.is_stream or (request.stream and b"json" not in response.content_type)):
            may_retry = outgoing.policy.auto_compact and outgoing.match.last.position > 0
            assembler = dialect.assembler(outgoing.usage_added)
            yield StreamRelay(assembler, response, writer, may_retry=may_retry, keeps_events=keeps_body)
        else:
            yield BodyRelay(dialect, response, writer)
    finally:
        await response.close()
