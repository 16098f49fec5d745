"""An exchange, from start to end: parse, prepare, send, record."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

from app import metrics, workload
from app.dialects.base import Dialect, Reply
from app.dialects.requests import read_request
from app.errors import CutlineError, DatabaseUnavailable
from app.services import idempotency
from app.services.idempotency import AnsweredMeanwhile, RequestKey
from app.services.memory import Hold
from app.services.proxy import references
from app.services.proxy.attempts import RetryState
from app.services.proxy.client import ClientRequest, Responder
from app.services.proxy.outage import prepare_attempt
from app.services.proxy.outlet import Outlet
from app.services.proxy.parse import ParsedRequest, Unmanaged, parse
from app.services.proxy.prepare import UpstreamRequest
from app.services.proxy.record import KeyedResponse, record
from app.services.proxy.relay import relay
from app.services.proxy.retry import after_error, with_summary
from app.services.proxy.send import send
from app.services.runtime import Runtime


async def exchange(runtime: Runtime, dialect: Dialect, client: ClientRequest, responder: Responder) -> None:
    """Answer one chat request."""
    outlet = Outlet(responder, dialect)
    try:
        if given := dict(client.headers).get(idempotency.HEADER):
            await _answer_once(runtime, dialect, client, outlet, given)
        else:
            await _answer(runtime, dialect, client, outlet, None)
    except CutlineError as error:
        await outlet.fail(error)


async def _answer_once(
    runtime: Runtime, dialect: Dialect, client: ClientRequest, outlet: Outlet, given: bytes
) -> None:
    """Answer a request that has an `Idempotency-Key`, with the kept response if there is one."""

    def read_key() -> RequestKey:
        body = read_request(dialect, client.body, runtime.settings.max_messages)
        return idempotency.request_key(
            given, client.owner(body), client.conversation_id or body.session_id, body
        )

    async def replayed() -> bool:
        if kept := await runtime.kept_responses.find(key):
            outlet.headers[b"x-conversation-id"] = kept.conversation_id.encode()
            outlet.headers[b"x-context-hidden-turns"] = b"%d" % kept.hidden_turns
            outlet.headers[b"idempotent-replayed"] = b"true"
            await outlet.respond(200, [(b"content-type", kept.content_type)], kept.body)
        return bool(kept)

    key = await workload.run(read_key)
    async with runtime.kept_responses.in_turn(key):
        try:
            if await replayed():
                return
        except DatabaseUnavailable:
            if not runtime.last_known:
                raise
        try:
            await _answer(runtime, dialect, client, outlet, key)
        except AnsweredMeanwhile:
            if outlet.opened or not await replayed():
                raise


async def _answer(
    runtime: Runtime, dialect: Dialect, client: ClientRequest, outlet: Outlet, key: RequestKey | None
) -> None:
    started, retry = time.perf_counter(), RetryState()
    try:
        await workload.keep_in_step()
        request = await parse(runtime, dialect, client)
        await workload.keep_in_step()
        outgoing = await prepare_attempt(runtime, request, retry)
    except Unmanaged as unmanaged:
        await references.require_own(runtime, client, dialect.path)
        outlet.mark_unmanaged()
        upstream = runtime.upstreams.serving(unmanaged.model)
        await relay(upstream, "POST", dialect.path, dialect.api, client, outlet, dialect)
        return
    if key:
        # An upstream that honours the key would refuse it with the smaller body of a retry.
        client.headers = [header for header in client.headers if header[0] != idempotency.HEADER]
    with _in_flight(runtime, request, outgoing), Hold(runtime.held_bytes) as hold:
        hold.add(max(len(outgoing.body) - len(client.body), 0))
        await workload.keep_in_step()
        await _Attempts(runtime, request, retry, outgoing, outlet, hold, key).run(started)


@dataclass(slots=True)
class _Attempts:
    """Sends a request until it is answered, or refused for good."""

    runtime: Runtime
    request: ParsedRequest
    retry: RetryState
    outgoing: UpstreamRequest
    outlet: Outlet
    hold: Hold
    key: RequestKey | None
    seconds_before: float = 0

    async def run(self, started: float) -> None:
        runtime, request, retry, outlet = self.runtime, self.request, self.retry, self.outlet
        self._discover_window()
        self.outgoing = await with_summary(runtime, request, retry, self.outgoing)
        self.seconds_before, upstream = (
            time.perf_counter() - started,
            runtime.upstreams.serving(request.model),
        )
        while True:
            self._describe()
            error = await send(
                upstream, request, self.outgoing, outlet, self._record, keeps_response=bool(self.key)
            )
            if not error:
                return self._discover_window()
            if not (again := await after_error(runtime, request, retry, self.outgoing, error)):
                if error.status < 300:
                    outlet.mark_unmanaged()
                return await outlet.respond(error.status, error.headers, error.body)
            self.outgoing = again

    def _describe(self) -> None:
        headers = self.outlet.headers
        headers[b"x-context-hidden-turns"] = b"%d" % self.outgoing.stats.hidden_turns
        if self.retry.unstored:
            self.outlet.mark_unmanaged()
        # An id that was made up for a conversation which will not be stored would lead nowhere.
        if not self.retry.unstored or self.request.conversation_id:
            headers[b"x-conversation-id"] = self.outgoing.match.id.encode()

    async def _record(self, reply: Reply, content_type: bytes, body: bytes) -> bool:
        if self.retry.unstored:
            metrics.unstored.labels("relayed").inc()
            metrics.count_tokens("chat", reply.usage)
            return False
        replied = time.perf_counter()
        await workload.keep_in_step()
        self.hold.add(len(body))
        keyed = self.key and KeyedResponse(self.key, content_type, body)
        conversation_id = await record(self.runtime, self.request, self.retry, self.outgoing, reply, keyed)
        if not conversation_id:
            self.outlet.mark_unmanaged()
            return False
        self.outlet.headers[b"x-conversation-id"] = conversation_id.encode()
        metrics.added_latency.observe(self.seconds_before + time.perf_counter() - replied)
        return True

    def _discover_window(self) -> None:
        request = self.request
        if not self.outgoing.policy.context_window and not self.retry.unstored:
            self.runtime.windows.discover(request.model, request.dialect.api, request.client.credential)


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
