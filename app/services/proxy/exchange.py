"""An exchange, from start to end: parse, prepare, send, record."""

import contextlib
import time
from collections.abc import Iterator

from app import metrics
from app.dialects.base import Dialect, Reply
from app.services.proxy.attempts import RetryState
from app.services.proxy.client import ClientRequest, Responder
from app.services.proxy.parse import ParsedRequest, Unmanaged, parse
from app.services.proxy.prepare import UpstreamRequest, prepare
from app.services.proxy.record import record
from app.services.proxy.relay import relay
from app.services.proxy.retry import after_error, with_summary
from app.services.proxy.send import send
from app.services.runtime import Runtime


async def exchange(runtime: Runtime, dialect: Dialect, client: ClientRequest, responder: Responder) -> None:
    """Answer one chat request."""
    started, retry = time.perf_counter(), RetryState()
    try:
        request = await parse(runtime, dialect, client)
        outgoing = await prepare(runtime, request, retry)
    except Unmanaged as unmanaged:
        responder.headers[b"x-context-managed"] = b"false"
        upstream = runtime.upstreams.serving(unmanaged.model)
        return await relay(upstream, "POST", dialect.path, dialect.api, client, responder, dialect)

    async def record_reply(reply: Reply) -> None:
        replied = time.perf_counter()
        responder.headers[b"x-conversation-id"] = (
            await record(runtime, request, retry, outgoing, reply)
        ).encode()
        metrics.added_latency.observe(seconds_before + time.perf_counter() - replied)

    with _in_flight(runtime, request, outgoing):
        _discover_window(runtime, request, outgoing)
        outgoing = await with_summary(runtime, request, retry, outgoing)
        seconds_before, upstream = time.perf_counter() - started, runtime.upstreams.serving(request.model)
        while True:
            responder.headers[b"x-conversation-id"] = outgoing.match.id.encode()
            responder.headers[b"x-context-hidden-turns"] = b"%d" % outgoing.stats.hidden_turns
            if not (error := await send(upstream, request, outgoing, responder, record_reply)):
                return _discover_window(runtime, request, outgoing)
            if not (again := await after_error(runtime, request, retry, outgoing, error)):
                return await responder.respond(error.status, error.headers, error.body)
            outgoing = again


@contextlib.contextmanager
def _in_flight(runtime: Runtime, request: ParsedRequest, outgoing: UpstreamRequest) -> Iterator[None]:
    """Note that a conversation with no id is being answered, so that its twin is not taken for it."""
    conversation = outgoing.match.conversation
    if request.conversation_id or not conversation:
        yield
        return
    runtime.in_flight[conversation.pk] = outgoing.match.history.last.id
    try:
        yield
    finally:
        runtime.in_flight.pop(conversation.pk, None)


def _discover_window(runtime: Runtime, request: ParsedRequest, outgoing: UpstreamRequest) -> None:
    if not outgoing.policy.context_window:
        runtime.windows.discover(request.model, request.dialect.api, request.client.credential)
