"""The send step: calling the upstream, and passing its reply on."""

from collections.abc import Awaitable, Callable

from app.dialects.base import Reply
from app.dialects.decoding import decode_reply
from app.services.proxy.outlet import Outlet
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest
from app.services.proxy.streaming import StreamRelay
from app.upstream.client import Upstream, UpstreamError

Record = Callable[[Reply, bytes, bytes], Awaitable[bool]]
"""Takes a reply, with the type and body of its response, and tells whether it was stored."""


async def send(
    upstream: Upstream,
    request: ParsedRequest,
    outgoing: UpstreamRequest,
    outlet: Outlet,
    record: Record,
    keeps_response: bool,
) -> UpstreamError | None:
    """Answer the client, unless the upstream refuses. The reply is recorded before the client has its end."""
    dialect = request.dialect
    response = await request.client.pass_on(upstream, "POST", dialect.path, dialect.api, outgoing.body)
    try:
        if response.ok and (response.is_stream or (request.stream and b"json" not in response.content_type)):
            relay = StreamRelay(
                dialect.assembler(outgoing.usage_added),
                response,
                outlet,
                may_retry=outgoing.policy.auto_compact and len(outgoing.match.history) > 1,
                keeps_events=keeps_response,
            )
            return await relay.run(lambda reply, events: record(reply, response.content_type, events))
        body = await response.read()
    finally:
        await response.close()
    # A whole reply cannot go into the stream that an earlier attempt opened.
    reply = dialect.reply(decode_reply(body) or {}) if response.ok and not outlet.opened else Reply()
    if not reply.messages:
        return UpstreamError(response.status, response.headers, body, complaint=body)
    await record(reply, response.content_type, body)
    await outlet.respond(response.status, response.headers, body)
    return None
