"""An exchange: read the request, plan its context, call the upstream, store the reply, answer the client."""

import contextlib
import time
from collections.abc import Iterator

from app import jsontext, metrics
from app.dialects.base import Dialect, Reply
from app.dialects.parsing import ModelRequest
from app.errors import Invalid
from app.services.proxy import recording
from app.services.proxy.attempts import Attempts
from app.services.proxy.calls import Call, Client, Rejection
from app.services.proxy.incoming import parse, read_messages
from app.services.proxy.preparing import Prepared
from app.services.proxy.relay import relay
from app.services.proxy.streaming import StreamRelay
from app.services.runtime import Runtime


async def exchange(runtime: Runtime, dialect: Dialect, call: Call, client: Client) -> None:
    started = time.perf_counter()
    request = await parse(dialect, call, runtime.settings.max_messages)
    incoming = await read_messages(runtime.database, call, request)
    if not incoming:
        return await _unmanaged(runtime, request, call, client)

    attempts = Attempts(runtime, incoming)
    first = await attempts.prepare()
    if not first:
        if not request.instructions:
            raise Invalid(dialect.messages_field, "must hold at least one message")
        return await _unmanaged(runtime, request, call, client)

    with _in_flight(runtime, first):
        _discover_window(runtime, first)
        prepared = await attempts.with_summary(first)
        seconds_added = time.perf_counter() - started
        while rejection := await _send(runtime, prepared, client, seconds_added):
            retry = await attempts.after(rejection, prepared)
            if not retry:
                return await client.respond(rejection.status, rejection.headers, rejection.body)
            prepared = retry
        _discover_window(runtime, prepared)
    return None


async def _send(
    runtime: Runtime, prepared: Prepared, client: Client, seconds_added: float
) -> Rejection | None:
    """Answer the client, unless the upstream refuses the request."""
    call, request = prepared.incoming.call, prepared.incoming.request
    dialect = request.dialect
    client.headers[b"x-conversation-id"] = prepared.place.id.encode()
    client.headers[b"x-context-hidden-turns"] = b"%d" % prepared.outcome.hidden_turns

    async def store(reply: Reply) -> None:
        started = time.perf_counter()
        client.headers[b"x-conversation-id"] = (await recording.store(runtime, prepared, reply)).encode()
        metrics.added_latency.observe(seconds_added + time.perf_counter() - started)

    upstream = runtime.upstreams.serving(request.model)
    answer = await call.pass_on(upstream, "POST", dialect.path, dialect.api, prepared.body)
    try:
        if answer.ok and (answer.is_stream or (request.stream and b"json" not in answer.content_type)):
            return await StreamRelay(dialect, dialect.assembler(prepared.usage_added), answer, client).run(
                store
            )
        body = await answer.read()
    finally:
        await answer.close()
    reply = dialect.reply(jsontext.loads_object(body)) if answer.ok else Reply()
    if not reply.messages:
        return Rejection(answer.status, answer.headers, body, error=body)
    await store(reply)
    await client.respond(answer.status, answer.headers, body)
    return None


async def _unmanaged(runtime: Runtime, request: ModelRequest, call: Call, client: Client) -> None:
    client.headers[b"x-context-managed"] = b"false"
    dialect = request.dialect
    await relay(
        runtime.upstreams.serving(request.model), "POST", dialect.path, dialect.api, call, client, dialect
    )


@contextlib.contextmanager
def _in_flight(runtime: Runtime, prepared: Prepared) -> Iterator[None]:
    """While a conversation with no id is being answered, its twin must not be taken for it."""
    place = prepared.place
    if prepared.incoming.call.conversation_id or not place.conversation:
        yield
        return
    runtime.in_flight[place.conversation.pk] = place.history.last.id
    try:
        yield
    finally:
        runtime.in_flight.pop(place.conversation.pk, None)


def _discover_window(runtime: Runtime, prepared: Prepared) -> None:
    call, request = prepared.incoming.call, prepared.incoming.request
    if not prepared.policy.context_window:
        runtime.windows.discover(request.model, request.dialect.api, call.credential)
