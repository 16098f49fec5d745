"""Deciding what to send: at first, once a summary has been waited for, and after a refusal."""

import asyncio
import contextlib
import re
import time
from functools import partial

from app import metrics
from app.core.planner import OVERFLOW_RETRIES
from app.core.plans import Refusal
from app.services.proxy import identity, preparing
from app.services.proxy.calls import Rejection
from app.services.proxy.incoming import Incoming
from app.services.proxy.preparing import Lessons, Prepared
from app.services.runtime import Runtime
from app.services.summaries import jobs
from app.services.summaries.jobs import Assignment, Claim
from app.store import conversations
from app.store.database import Connection
from app.upstream.overflow import Overflow, error_text, overflow_in

_REFUSES_USAGE = re.compile(r"stream_options|include_usage")
_DEMANDS_THINKING = re.compile(r"must start with a thinking block|Expected `thinking`")


class Attempts:
    def __init__(self, runtime: Runtime, incoming: Incoming) -> None:
        self._runtime = runtime
        self._incoming = incoming
        self._model = model = incoming.request.model
        self._credential = incoming.call.credential
        self._lessons = Lessons(
            refuses_usage=model in runtime.refusing_usage,
            demands_thinking=model in runtime.demanding_thinking,
        )

    async def prepare(self) -> Prepared | None:
        """None if there is no turn to manage: the request holds instructions at most."""
        runtime, incoming = self._runtime, self._incoming

        def prepare(connection: Connection) -> Prepared | None:
            place = identity.locate(connection, incoming, runtime.in_flight)
            if not place.history:
                return None
            return preparing.prepare(connection, runtime.windows, incoming, place, self._lessons)

        return await runtime.database.read(prepare, brief=not incoming.call.is_large)

    async def with_summary(self, prepared: Prepared) -> Prepared:
        """Rather than let turns go unsummarized, wait a bounded time for their summary."""
        summaries, deadline = self._runtime.summaries, time.monotonic() + self._runtime.settings.summary_wait
        waiting = True
        while waiting and prepared.worth_waiting:
            if conversation := prepared.place.conversation:
                has_worked = await summaries.write(self._claim_summary, self._credential)
                waiting = has_worked and await summaries.wait(conversation.pk, deadline)
            else:
                await self._summarize_here(deadline)
                waiting = False
            prepared = await self.prepare() or prepared
        return prepared

    async def after(self, rejection: Rejection, refused: Prepared) -> Prepared | None:
        """A request that avoids the error, if it came of the request's size or of Cutline's own changes."""
        if overflow := overflow_in(rejection.status, rejection.error):
            retry = await self._cut_harder(overflow, refused)
            metrics.overflows.labels("retried" if retry else "relayed").inc()
            return retry
        complaint = error_text(rejection.error) if rejection.status in (400, 422) else ""
        if refused.usage_added and _REFUSES_USAGE.search(complaint):
            self._lessons.refuses_usage = self._runtime.refusing_usage[self._model] = True
        elif refused.thinking_left_out and _DEMANDS_THINKING.search(complaint):
            self._lessons.demands_thinking = self._runtime.demanding_thinking[self._model] = True
        else:
            return None
        return await self.prepare()

    async def _cut_harder(self, overflow: Overflow, refused: Prepared) -> Prepared | None:
        if overflow.limit and overflow.certain:
            learn = partial(self._runtime.windows.learn, model=self._model, tokens=overflow.limit)
            await self._runtime.database.write(learn)
        else:
            self._lessons.unconfirmed_limit = overflow.limit
        if not refused.policy.auto_compact:
            return None
        last = self._lessons.refusal
        limit = overflow.limit or (last.stated_limit if last else None)
        for attempt in range(last.attempt + 1 if last else 0, OVERFLOW_RETRIES):
            self._lessons.refusal = Refusal(refused.tokens, limit, attempt)
            retry = await self.prepare()
            if retry and retry.tokens < refused.tokens:
                return await self.with_summary(retry)
        return None

    def _claim_summary(self, connection: Connection) -> tuple[bool, Claim | None]:
        """Also tells whether the summarizer has been working, since one that fails is not waited for."""
        runtime, incoming = self._runtime, self._incoming
        place = identity.locate(connection, incoming, runtime.in_flight)
        conversation = place.conversation = place.conversation and conversations.lock(
            connection, place.conversation.pk
        )
        if not conversation:
            return False, None
        branch, plan, _ = preparing.plan_request(connection, runtime.windows, incoming, place, self._lessons)
        last = branch.job
        claim = jobs.claim(connection, runtime.settings, conversation, plan, bool(self._credential))
        return not last or not last.failures or bool(claim and last.needs_credential), claim

    async def _summarize_here(self, deadline: float) -> None:
        """A conversation that is not stored yet has nowhere to keep a job, so its request does the work."""
        runtime, incoming, lessons = self._runtime, self._incoming, self._lessons

        def assign(connection: Connection) -> Assignment:
            place = identity.locate(connection, incoming, runtime.in_flight)
            _, plan, _ = preparing.plan_request(connection, runtime.windows, incoming, place, lessons)
            return jobs.assignment_for(plan, incoming.request.dialect.api)

        assignment = await runtime.database.read(assign)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()):
                result = await runtime.summarizer.write(
                    assignment, self._credential, lessons.summarizer_usage
                )
                if isinstance(result, str):
                    lessons.summary = assignment.summary(result)
