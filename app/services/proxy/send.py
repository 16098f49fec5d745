"""The send step: calling the upstream, and passing its reply on."""

from collections.abc import Awaitable, Callable

from app import jsontext
from app.dialects.base import Reply
from app.services.proxy.client import Responder
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest
from app.services.proxy.streaming import StreamRelay
from app.upstream.client import Upstream, UpstreamError


async def send(
    upstream: Upstream,
    request: ParsedRequest,
    outgoing: UpstreamRequest,
    responder: Responder,
    record: Callable[[Reply], Awaitable[None]],
) -> UpstreamError | None:
    """Answer the client, unless the upstream refuses. The reply is recorded before the client has its end."""
    dialect = request.dialect
    response = await request.client.pass_on(upstream, "POST", dialect.path, dialect.api, outgoing.body)
    try:
        if response.ok and (response.is_stream or (request.stream and b"json" not in response.content_type)):
            return await StreamRelay(
                dialect, dialect.assembler(outgoing.usage_added), response, responder
            ).run(record)
        body = await response.read()
    finally:
        await response.close()
    reply = dialect.reply(jsontext.loads_object(body)) if response.ok else Reply()
    if not reply.messages:
        return UpstreamError(response.status, response.headers, body, complaint=body)
    await record(reply)
    await responder.respond(response.status, response.headers, body)
    return None
