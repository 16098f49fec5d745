"""The send step: calling the upstream, and passing its reply on."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from app import traces
from app.core.tokens import ReportedUsage
from app.dialects.base import Dialect, Reply
from app.dialects.bills import Bill
from app.dialects.decoding import decode_reply
from app.errors import CutlineError
from app.services.proxy.client import ResponseWriter
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.render import UpstreamRequest
from app.services.proxy.streaming import StreamRelay
from app.upstream.client import Upstream, UpstreamError, UpstreamResponse


@dataclass(slots=True)
class BodyRelay:
    """Relays a response that is not a stream, through the same methods as `StreamRelay`."""

    dialect: Dialect
    response: UpstreamResponse
    writer: ResponseWriter
    bill: Bill
    body: bytes = b""
    was_refused: bool = False

    async def receive(self) -> Reply | UpstreamError:
        """Read the whole response, and return its reply or its error. Nothing is sent until `finish`."""
        response = self.response
        self.body = body = await response.read()
        decoded = (response.ok and decode_reply(body)) or {}
        self.bill.read_reply(decoded)
        reply = self.dialect.reply(decoded)
        self.was_refused = not reply.messages
        # A whole reply cannot go into the stream that an earlier attempt opened.
        if reply.messages and not self.writer.opened:
            return reply
        return UpstreamError(response.status, response.headers, body, body)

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
    uncharged: list[Bill],
) -> AsyncIterator[BodyRelay | StreamRelay]:
    """Call the upstream, and yield the relay for its response. The response is closed when the block ends.

    The call's bill is appended to `uncharged` as soon as the upstream responds. It is removed again if the
    response is an error, or a refusal with no output, since those cost nothing.
    """
    dialect = request.dialect
    bill = Bill(dialect.api, upstream.url, request.model)
    bill.read_request(request.fields)
    if request.client.caller.monthly_usd is not None:
        bill.estimate = ReportedUsage(round(outgoing.stats.state.calibration.size(outgoing.tokens)), 0)
    response = await request.client.pass_on(upstream, "POST", dialect.path, dialect.api, outgoing.body)
    relay: BodyRelay | StreamRelay
    if response.ok and (response.is_stream or (request.stream and b"json" not in response.content_type)):
        may_retry = outgoing.policy.auto_compact and outgoing.match.last.position > 0
        assembler = dialect.assembler(outgoing.usage_added)
        relay = StreamRelay(assembler, response, writer, bill, may_retry=may_retry, keeps_events=keeps_body)
    else:
        relay = BodyRelay(dialect, response, writer, bill)
    uncharged.append(bill)
    try:
        yield relay
    finally:
        if not response.ok or (relay.was_refused and not bill.has_output):
            uncharged.pop()
        if traces.is_on():
            traces.note_reply(bill.served_by, [bill.reported])
        await response.close()
