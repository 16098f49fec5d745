"""An exchange, from start to end: parse, prepare, send, record."""

import contextlib
import time
from collections.abc import Iterator

from app import lanes, logs, metrics, traces
from app.dialects.base import Dialect, Reply
from app.errors import CutlineError, DatabaseUnavailable
from app.services import idempotency
from app.services.idempotency import AnsweredMeanwhile, RequestKey
from app.services.memory import MemoryReservation
from app.services.proxy import references
from app.services.proxy.client import ClientRequest, Responder, ResponseWriter
from app.services.proxy.limits import check_key
from app.services.proxy.parse import ParsedRequest, Unmanaged, parse
from app.services.proxy.prepare import RetryState, prepare
from app.services.proxy.record import KeyedResponse, record
from app.services.proxy.relay import relay
from app.services.proxy.relay_charging import charged
from app.services.proxy.render import UpstreamRequest
from app.services.proxy.retry import after_error
from app.services.proxy.send import send
from app.services.proxy.summary_wait import with_summary
from app.services.runtime import Runtime
from app.upstream.client import UpstreamError


async def exchange(runtime: Runtime, dialect: Dialect, client: ClientRequest, responder: Responder) -> None:
    """Answer one chat request."""
    writer = ResponseWriter(responder, dialect)
    try:
        if idempotency_key := dict(client.headers).get(idempotency.HEADER):
            await _answer_once(runtime, dialect, client, writer, idempotency_key)
        else:
            await _answer(runtime, dialect, client, writer, None)
    except CutlineError as error:
        await writer.fail(error)


async def _answer_once(
    runtime: Runtime, dialect: Dialect, client: ClientRequest, writer: ResponseWriter, idempotency_key: bytes
) -> None:
    """Answer a request that has an `Idempotency-Key`, with the stored response if there is one."""

    def read_key() -> RequestKey:
        body = client.read(dialect, runtime.settings.max_messages)
        return idempotency.request_key(
            idempotency_key, client.owner(body), client.conversation_id or body.session_id, body
        )

    async def replay_stored_response() -> bool:
        if kept := await runtime.kept_responses.find(key):
            writer.headers[b"x-conversation-id"] = kept.conversation_id.encode()
            writer.headers[b"x-context-hidden-turns"] = b"%d" % kept.hidden_turns
            writer.headers[b"idempotent-replayed"] = b"true"
            await writer.respond(200, [(b"content-type", kept.content_type)], kept.body)
        return bool(kept)

    key = await client.body_lane.run(read_key)
    async with runtime.kept_responses.in_turn(key):
        try:
            if await replay_stored_response():
                return
        except DatabaseUnavailable:
            if not runtime.last_known:
                raise
        try:
            await _answer(runtime, dialect, client, writer, key)
        except AnsweredMeanwhile:
            if writer.opened or not await replay_stored_response():
                raise


async def _answer(
    runtime: Runtime, dialect: Dialect, client: ClientRequest, writer: ResponseWriter, key: RequestKey | None
) -> None:
    """Run the four steps, or relay the request unchanged if it has no history to manage."""
    started, retry = time.perf_counter(), RetryState()
    try:
        await lanes.yield_to_loop()
        request = await parse(runtime, dialect, client)
        logs.note(model=request.model, conversation=request.conversation_id)
        upstream = runtime.upstreams.serving(request.model)
        traces.note_call("chat", request.model, dialect.api, upstream.url, request.stream)
        check_key(runtime, client, request.model, request.fields)
        await lanes.yield_to_loop()
        outgoing = await prepare(runtime, request, retry)
    except Unmanaged as unmanaged:
        await references.require_own(runtime, client, dialect.path)
        writer.mark_unmanaged()
        upstream = runtime.upstreams.serving(unmanaged.model)
        async with charged(
            runtime, upstream, "POST", dialect.path, unmanaged.model, client, writer
        ) as charging:
            await relay(upstream, "POST", dialect.path, dialect.api, client, charging, dialect)
        return
    if key:
        # A retry sends a different body, and an upstream that honours the key would refuse that.
        client.headers = [header for header in client.headers if header[0] != idempotency.HEADER]
    try:
        error = await _call_until_answered(runtime, request, retry, outgoing, writer, key, started)
    finally:
        # Storing a reply charges for its calls. Any that remain were paid for, though no reply was stored.
        await runtime.ledger.charge(client.payer, outgoing.match.id, retry.uncharged)
    if error:
        if error.status < 300:
            writer.mark_unmanaged()
        await writer.respond(error.status, error.headers, error.body)


async def _call_until_answered(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    outgoing: UpstreamRequest,
    writer: ResponseWriter,
    key: RequestKey | None,
    started: float,
) -> UpstreamError | None:
    """Send a prepared request, retrying after refusals, and record and relay its reply.

    Returns the upstream's error if no retry avoided it. The caller must then send it to the client.
    """
    upstream = runtime.upstreams.serving(request.model)
    with _in_flight(runtime, request, outgoing), MemoryReservation(runtime.held_bytes) as memory:
        memory.add(max(len(outgoing.body) - len(request.client.body), 0))
        await lanes.yield_to_loop()
        _discover_window(runtime, request, retry, outgoing)
        outgoing = await with_summary(runtime, request, retry, outgoing)
        seconds_before = time.perf_counter() - started
        while True:
            _set_headers(writer, request, retry, outgoing)
            _note_cut(outgoing)
            async with send(upstream, request, outgoing, writer, bool(key), retry.uncharged) as relayed:
                answer = await relayed.receive()
                if isinstance(answer, Reply):
                    replied = time.perf_counter()
                    memory.add(len(body := relayed.body))
                    keyed = key and KeyedResponse(key, relayed.response.content_type, body)
                    try:
                        stored_as = await record(runtime, request, retry, outgoing, answer, keyed)
                    except CutlineError as error:
                        await relayed.fail(error)
                        return None
                    if stored_as:
                        writer.headers[b"x-conversation-id"] = stored_as.encode()
                        metrics.added_latency.observe(seconds_before + time.perf_counter() - replied)
                    else:
                        writer.mark_unmanaged()
                    await relayed.finish(bool(stored_as))
            if not answer or isinstance(answer, Reply):
                _discover_window(runtime, request, retry, outgoing)
                return None
            if not (next_attempt := await after_error(runtime, request, retry, outgoing, answer)):
                return answer
            outgoing = next_attempt


def _set_headers(
    writer: ResponseWriter, request: ParsedRequest, retry: RetryState, outgoing: UpstreamRequest
) -> None:
    writer.headers[b"x-context-hidden-turns"] = b"%d" % outgoing.stats.hidden_turns
    if retry.unstored:
        writer.mark_unmanaged()
    # A generated id is useless to the client if its conversation will not be stored.
    if not retry.unstored or request.conversation_id:
        writer.headers[b"x-conversation-id"] = outgoing.match.id.encode()


def _note_cut(outgoing: UpstreamRequest) -> None:
    logs.note(conversation=outgoing.match.id)
    if traces.is_on():
        stats = outgoing.stats
        traces.note(
            {
                # OpenTelemetry's conventions ask to leave this unset rather than false.
                "gen_ai.conversation.compacted": bool(
                    stats.hidden_turns or stats.hidden_steps or stats.shortened_messages
                )
                or None,
                "gen_ai.request.max_tokens": stats.reply_cap,
                "cutline.hidden_turns": stats.hidden_turns,
                "cutline.hidden_steps": stats.hidden_steps,
                "cutline.shortened_messages": stats.shortened_messages,
                "cutline.side_request": outgoing.match.side,
            }
        )


def _discover_window(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, outgoing: UpstreamRequest
) -> None:
    """Start asking the upstream for the model's window, unless that figure is not needed."""
    # The report at the end of `cutline run` needs the model's own window, even if the policy sets one.
    if (runtime.role == "private" or not outgoing.policy.context_window) and not retry.unstored:
        runtime.windows.discover(request.model, request.dialect.api, request.client.credential)


@contextlib.contextmanager
def _in_flight(runtime: Runtime, request: ParsedRequest, outgoing: UpstreamRequest) -> Iterator[None]:
    """Mark a conversation with no id as being answered, so that no other chat is matched to it."""
    conversation = outgoing.match.conversation
    if request.conversation_id or not conversation or not request.history:
        yield
        return
    runtime.in_flight[conversation.pk] = request.history.last.id
    try:
        yield
    finally:
        runtime.in_flight.pop(conversation.pk, None)
