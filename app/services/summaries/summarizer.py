"""Asking a model for a summary. A transcript that exceeds the model's window is summarized in parts."""

import asyncio
import re

from cachetools import LRUCache

from app import jsontext, lanes, metrics, traces
from app.core.planning.summaries import SummaryTask
from app.core.tokens import ReportedUsage, estimate
from app.core.window import Overflow
from app.dialects import DIALECTS
from app.dialects.base import Dialect, Reply
from app.dialects.bills import Bill
from app.dialects.decoding import decode_reply
from app.errors import CutlineError, UpstreamFailed
from app.services.access import Caller
from app.services.key_limits import KeyLimits
from app.services.summaries.jobs import SummaryFailure
from app.services.summaries.prompts import passages_of, prompt_for, take
from app.services.summaries.replies import LONGEST_REASON, ran_out_thinking, summary_in
from app.services.summaries.sizing import Sizing
from app.services.windows import Windows
from app.upstream.client import Headers, Upstreams, is_subscription
from app.upstream.overflow import error_message, overflow_in

_ASSUMED_WINDOW = 24_000
_SMALLEST_PART = 100
_MOST_RETRIES = 8
_REFUSALS = (400, 401, 403, 429)


class _Failed(Exception):
    def __init__(self, reason: str, needs_credential: bool = False) -> None:
        self.failure = SummaryFailure(reason, needs_credential)


class Summarizer:
    def __init__(self, upstreams: Upstreams, windows: Windows, limits: KeyLimits, timeout: float) -> None:
        self._limits = limits
        self._upstreams = upstreams
        self._windows = windows
        self._timeout = timeout
        self._long_thinkers: LRUCache[str, bool] = LRUCache(1024)

    async def write(
        self, task: SummaryTask, credential: Headers, caller: Caller, bills: list[Bill]
    ) -> str | SummaryFailure:
        """Write a summary. Each accepted call's bill is appended to `bills`, even if the summary fails."""
        first = len(bills)
        with traces.span(is_call=True):
            traces.note({"cutline.summary": True, "cutline.summary.messages": len(task.messages)})
            try:
                summary = await self._write(task, credential, caller, bills)
            except _Failed as failed:
                metrics.summaries.labels("failed").inc()
                traces.note_error("summary_failed")
                return failed.failure
            finally:
                if own := bills[first:]:
                    traces.note_reply(own[-1].served_by, [bill.reported for bill in own])
        metrics.summaries.labels("done").inc()
        return summary

    async def _write(self, task: SummaryTask, credential: Headers, caller: Caller, bills: list[Bill]) -> str:
        """Summarize the transcript part by part, passing each call the summary so far.

        A part is retried with new sizes if its prompt overflows or is truncated, or if thinking uses up the
        reply's token limit.
        """
        model = task.policy.summarizer_model
        if not model:
            raise _Failed("No summarizer model is set.")
        upstream = self._upstreams.serving(model)
        dialect = DIALECTS[upstream.api or task.api]
        traces.note_call("chat", model, dialect.api, upstream.url, stream=False)
        try:
            self._limits.check(caller, model)
        except CutlineError as refusal:
            raise _Failed(refusal.message) from None
        window = await self._windows.discovered(model, dialect.api, credential)
        sizing = Sizing(
            window.tokens or _ASSUMED_WINDOW,
            task.tokens,
            task.policy.summary_tokens,
            capped=dialect.api == "messages",
            thinks_long=model in self._long_thinkers,
        )
        passages = await lanes.LARGE_CHAT.run(lambda: passages_of(task))
        summary, retries, may_be_unloaded = task.previous, 0, window.source in (None, "table")
        while passages:
            room = sizing.prompt - estimate(prompt_for(task, sizing.target, summary, []))
            if room < _SMALLEST_PART or retries > _MOST_RETRIES:
                raise _Failed(
                    f"The window of {model} is too small for the summary prompt and a part of the text."
                )
            part = take(passages, room)
            prompt = prompt_for(task, sizing.target, summary, part)
            size, most = estimate(prompt), sizing.most
            bill = Bill(dialect.api, upstream.url, model, is_summary=True)
            bill.estimate = None if caller.monthly_usd is None else ReportedUsage(size, 0)
            reply = await self._ask(dialect, bill, prompt, sizing.cap, credential, bills)
            if isinstance(reply, Overflow):
                sizing.refused(reply, size)
            else:
                metrics.count_tokens("summarizer", reply.usage)
                loaded = await self._loaded_window(model, dialect, credential) if may_be_unloaded else None
                may_be_unloaded = False
                if ran_out_thinking(reply) and sizing.widen_for_thinking():
                    self._long_thinkers[model] = True
                elif not sizing.was_truncated(size, reply.usage.prompt, loaded):
                    summary = _accepted(summary_in(dialect, reply, min(most, max(1.5 * size, 150))))
                    continue
            passages.extendleft(reversed(part))
            retries += 1
        return summary or "Nothing was said."

    async def _loaded_window(self, model: str, dialect: Dialect, credential: Headers) -> int | None:
        """Ask for the window again. Ollama states it only once a request has loaded the model."""
        window = await self._windows.discovered(model, dialect.api, credential, afresh=True)
        return window.tokens if window.source == "upstream" else None

    async def _ask(
        self,
        dialect: Dialect,
        bill: Bill,
        prompt: str,
        most_tokens: int,
        credential: Headers,
        bills: list[Bill],
    ) -> Reply | Overflow:
        model, upstream = bill.model, self._upstreams.serving(bill.model)
        request = jsontext.dumps(dialect.summary_request(model, prompt, most_tokens))
        try:
            async with asyncio.timeout(self._timeout):
                answer = await upstream.call(
                    "POST",
                    upstream.path_for(dialect.path, model),
                    api=dialect.api,
                    credential=credential,
                    headers=traces.with_context([]),
                    body=request,
                )
                body = await answer.read()
        except TimeoutError:
            raise _Failed(f"The summarizer did not answer within {self._timeout:g} seconds.") from None
        except UpstreamFailed as error:
            raise _Failed(error.message) from None
        decoded = (answer.ok and decode_reply(body)) or {}
        reply = dialect.reply(decoded)
        bill.read_reply(decoded)
        if reply.messages or bill.has_output:
            bills.append(bill)
        if reply.messages:
            return reply
        if overflow := await lanes.LARGE_CHAT.run(lambda: overflow_in(answer.status, body, request)):
            return overflow
        # Providers quote the key in their errors, and this text is stored and shown.
        reason = error_message(body)
        for secret in filter(None, [upstream.api_key, *(value.decode("latin-1") for _, value in credential)]):
            reason = re.sub(rf"(?<!\w){re.escape(secret.rpartition(' ')[2])}(?!\w)", "[key]", reason)
        if answer.status in _REFUSALS and upstream.takes_credential and is_subscription(credential):
            raise _Failed(
                "Summaries need an API key: a subscription's sign-in is only for its vendor's own client. "
                "Give the summarizer an upstream with a key in CUTLINE_UPSTREAMS, or use the digest instead. "
                f"It answered {answer.status}: {reason[:LONGEST_REASON]}"
            )
        if answer.ok and not reason.strip():
            raise _Failed("The summarizer's reply was empty.")
        lacked_credential = answer.status in (401, 403) and not credential and not upstream.api_key
        raise _Failed(
            f"The summarizer answered {answer.status}: {reason[:LONGEST_REASON]}", lacked_credential
        )


def _accepted(written: str | SummaryFailure) -> str:
    if isinstance(written, SummaryFailure):
        raise _Failed(written.reason)
    return written
