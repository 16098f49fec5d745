"""An exchange: read the request, plan its context, call the upstream, store the reply, answer the client."""

import asyncio
import contextlib
import dataclasses
import re
import time
from collections.abc import Iterator

from msgspec.structs import replace

from app import jsontext, metrics
from app.core.planner import OVERFLOW_RETRIES
from app.core.plans import Refusal
from app.dialects.base import Dialect, Malformed, Reply
from app.errors import Invalid
from app.logs import log
from app.services import storing
from app.services.proxy import identity, preparing, recording
from app.services.proxy.calls import Call, Client, Rejection
from app.services.proxy.incoming import LARGE_BYTES, Incoming, offloaded, read_call
from app.services.proxy.preparing import Lessons, Prepared
from app.services.proxy.relay import relay
from app.services.proxy.streaming import StreamRelay
from app.services.runtime import Runtime
from app.services.summaries import jobs
from app.services.summaries.jobs import Assignment, Claim
from app.store import conversations
from app.store.database import Connection
from app.upstream.overflow import Overflow, error_text, overflow_in

_REFUSES_USAGE = re.compile(r"stream_options|include_usage")
_DEMANDS_THINKING = re.compile(r"must start with a thinking block|Expected `thinking`")
_MUCH_TO_INDEX = 50_000


async def exchange(runtime: Runtime, dialect: Dialect, call: Call, client: Client) -> None:
    started = time.perf_counter()
    incoming = await read_call(runtime.database, dialect, call, runtime.settings.max_messages)
    request = incoming.request if isinstance(incoming, Incoming) else incoming
    if isinstance(incoming, Incoming) and await _Exchange(runtime, incoming, client, started).run():
        return
    client.headers[b"x-context-managed"] = b"false"
    await relay(runtime.upstreams.serving(request.model), "POST", dialect.path, dialect.api, call, client)


class _Exchange:
    def __init__(self, runtime: Runtime, incoming: Incoming, client: Client, started: float) -> None:
        self._runtime = runtime
        self._incoming = incoming
        self._call, self._request = incoming.call, incoming.request
        self._dialect = incoming.request.dialect
        self._client = client
        self._upstream = runtime.upstreams.serving(self._request.model)
        self._lessons = Lessons()
        self._started = started
        self._seconds_added = 0.0

    async def run(self) -> bool:
        """False if there is no turn to manage: the request holds instructions alone."""
        prepared = await self._prepare()
        if not prepared:
            if not self._request.instructions:
                raise Invalid(self._dialect.messages_field, "must hold at least one message")
            return False
        with self._in_flight(prepared):
            self._discover_window(prepared)
            prepared = await self._with_summary(prepared)
            self._seconds_added = time.perf_counter() - self._started
            while rejection := await self._attempt(prepared):
                retry = await self._retry_for(rejection, prepared)
                if not retry:
                    await self._client.respond(rejection.status, rejection.headers, rejection.body)
                    break
                prepared = retry
        return True

    async def _prepare(self) -> Prepared | None:
        runtime, incoming = self._runtime, self._incoming
        keep_thinking = (self._request.model, _DEMANDS_THINKING.pattern) in runtime.quirks

        def prepare(connection: Connection) -> Prepared | None:
            place = identity.locate(connection, incoming, runtime.in_flight)
            if not place.history:
                return None
            return preparing.prepare(
                connection, runtime.windows, incoming, place, self._lessons, keep_thinking
            )

        return await runtime.database.read(prepare, brief=len(self._call.body) <= LARGE_BYTES)

    @contextlib.contextmanager
    def _in_flight(self, prepared: Prepared) -> Iterator[None]:
        place, in_flight = prepared.place, self._runtime.in_flight
        pk = place.conversation.pk if place.conversation and not self._call.conversation_id else None
        if pk:
            in_flight[pk] = place.history.last.id
        try:
            yield
        finally:
            in_flight.pop(pk or 0, None)

    def _discover_window(self, prepared: Prepared) -> None:
        if not prepared.policy.context_window:
            self._runtime.windows.discover(self._request.model, self._dialect.api, self._call.credential)

    async def _with_summary(self, prepared: Prepared) -> Prepared:
        """Rather than let turns go unsummarized, wait a bounded time for their summary."""
        runtime, credential = self._runtime, self._call.credential
        deadline = time.monotonic() + runtime.settings.summary_wait
        while prepared.worth_waiting:
            due = await runtime.database.write(self._summary_due)
            if isinstance(due, Assignment):
                # A conversation that is not stored yet has nowhere to keep a job, so the request does it.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(deadline - time.monotonic()):
                        text = await runtime.summarizer.write(due, credential, self._lessons.summarizer_usage)
                        self._lessons.summary = due.summary(text) if isinstance(text, str) else None
                return await self._prepare() or prepared
            pk, claim, in_good_order = due
            runtime.summaries.start(claim, credential)
            ended = in_good_order and await runtime.summaries.wait(pk, deadline)
            prepared = await self._prepare() or prepared
            if not ended:
                break
        return prepared

    def _summary_due(self, connection: Connection) -> Assignment | tuple[int, Claim | None, bool]:
        """For a stored conversation: a claim if one can be had, and whether the summarizer works."""
        runtime, api = self._runtime, self._dialect.api
        place = identity.locate(connection, self._incoming, runtime.in_flight)
        place.conversation = place.conversation and conversations.lock(connection, place.conversation.pk)
        branch, plan, _ = preparing.plan_request(
            connection, runtime.windows, self._incoming, place, self._lessons
        )
        if not place.conversation:
            return jobs.assignment_for(plan, api)
        pk, last = place.conversation.pk, branch.job
        claim = jobs.claim(connection, runtime.settings, pk, api, plan, bool(self._call.credential))
        return pk, claim, not last or not last.failures or bool(claim and last.needs_credential)

    async def _attempt(self, prepared: Prepared) -> Rejection | None:
        """Answer the client, unless the upstream refuses the request."""
        call, dialect, client = self._call, self._dialect, self._client
        client.headers[b"x-conversation-id"] = prepared.place.id.encode()
        client.headers[b"x-context-hidden-turns"] = b"%d" % prepared.outcome.hidden_turns
        added = dialect.asking_for_usage(prepared.fields) if self._asks_for_usage() else {}
        answer = await self._upstream.call(
            "POST",
            dialect.path,
            api=dialect.api,
            credential=call.credential,
            headers=call.headers,
            query=call.query,
            body=jsontext.join_object({**prepared.fields, **added}),
        )
        try:
            if answer.ok and (
                answer.is_stream or (self._request.stream and b"json" not in answer.content_type)
            ):
                stream = StreamRelay(dialect, dialect.assembler(bool(added)), answer, client)
                return await stream.run(lambda reply: self._store(prepared, reply))
            body = await answer.read()
        finally:
            await answer.close()
        reply = dialect.reply(jsontext.loads_object(body)) if answer.ok else Reply()
        if not reply.messages:
            return Rejection(answer.status, answer.headers, body, body)
        await self._store(prepared, reply)
        await client.respond(answer.status, answer.headers, body)
        return None

    def _asks_for_usage(self) -> bool:
        return (
            self._request.stream and (self._request.model, _REFUSES_USAGE.pattern) not in self._runtime.quirks
        )

    async def _retry_for(self, rejection: Rejection, prepared: Prepared) -> Prepared | None:
        """A request that avoids the error, if Cutline's own doing or a harder cut can."""
        if overflow := overflow_in(rejection.status, rejection.error):
            retry = await self._cut_harder(overflow, prepared)
            metrics.overflows.labels("retried" if retry else "relayed").inc()
            return retry
        if rejection.status not in (400, 422):
            return None
        added_usage = self._asks_for_usage() and bool(self._dialect.asking_for_usage(prepared.fields))
        for applies, quirk in (
            (added_usage, _REFUSES_USAGE),
            (prepared.thinking_left_out, _DEMANDS_THINKING),
        ):
            if applies and quirk.search(error_text(rejection.error)):
                self._runtime.quirks[self._request.model, quirk.pattern] = True
                return await self._prepare()
        return None

    async def _cut_harder(self, overflow: Overflow, prepared: Prepared) -> Prepared | None:
        if overflow.limit:
            await self._runtime.windows.learn(self._request.model, overflow.limit)
        last = self._lessons.refusal
        first_attempt = last.attempt + 1 if last else 0
        refusal = Refusal(prepared.tokens, overflow.limit or (last.stated_limit if last else None), 0)
        for attempt in range(first_attempt, OVERFLOW_RETRIES if prepared.policy.auto_compact else 0):
            self._lessons.refusal = dataclasses.replace(refusal, attempt=attempt)
            retry = await self._prepare()
            if retry and retry.tokens < prepared.tokens:
                return await self._with_summary(retry)
        return None

    async def _store(self, prepared: Prepared, reply: Reply) -> None:
        """The client is told that the reply is whole only after this."""
        started, runtime, credential = time.perf_counter(), self._runtime, self._call.credential
        answered = await self._answered(prepared, reply)
        if not answered:
            return

        def record(connection: Connection) -> tuple[str, Claim | None]:
            recorded = recording.record(connection, answered)
            if not recorded or not recorded.main or not prepared.may_need_summary:
                return recorded.conversation.id if recorded else prepared.place.id, None
            claim = runtime.summaries.claim_due(
                connection, recorded.conversation.pk, credential, recorded.main
            )
            return recorded.conversation.id, claim

        conversation_id, claim = await runtime.database.write(record)
        runtime.summaries.start(claim, credential)
        self._client.headers[b"x-conversation-id"] = conversation_id.encode()
        self._discover_window(prepared)
        before, now = prepared.place.inherited, prepared.outcome
        if now.hidden_turns > before.hidden_turns and now.compaction_id == before.compaction_id:
            metrics.cuts.labels("automatic").inc()
        metrics.count_tokens("chat", reply.usage)
        metrics.added_latency.observe(self._seconds_added + time.perf_counter() - started)

    async def _answered(self, prepared: Prepared, reply: Reply) -> recording.Answered | None:
        dialect, place = self._dialect, prepared.place
        try:
            readings = [dialect.read(message) for message in reply.messages]
        except Malformed:
            readings = []
        if not readings:
            log.warning("a reply that holds no readable message was relayed and not stored")
            return None
        stored = place.shared if place.conversation else 0
        new = place.history.bodies[max(stored - place.history.base.position - 1, 0) :]
        indexed = await offloaded(
            sum(map(len, new)) > _MUCH_TO_INDEX, lambda: storing.index_bodies(dialect, new)
        )
        state = prepared.outcome.state
        state = replace(state, calibration=state.calibration.corrected(prepared.tokens, reply.usage.prompt))
        return recording.Answered(
            incoming=self._incoming,
            prepared=prepared,
            lessons=self._lessons,
            outcome=replace(prepared.outcome, state=state, usage=reply.usage),
            readings=readings,
            bodies=[jsontext.dumps(message) for message in reply.messages],
            response_id=reply.id,
            indexed=[*indexed, *storing.index(readings)],
        )
