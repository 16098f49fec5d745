"""Asking a model for a summary, in as many parts as its window calls for."""

import asyncio
import re
from collections import deque

from app import jsontext, metrics, workload
from app.core.planning.summaries import SummaryTask
from app.core.policy import SUMMARY_PROMPT
from app.core.tokens import ReportedUsage, characters_within, estimate
from app.dialects import DIALECTS
from app.dialects.base import Dialect, Malformed, Reply
from app.errors import UpstreamFailed
from app.services.summaries.jobs import SummaryFailure
from app.services.windows import Windows
from app.upstream.client import Headers, Upstreams
from app.upstream.overflow import Overflow, error_message, overflow_in

_ASSUMED_WINDOW = 24_000
_SMALLEST_PART = 100
_MOST_OVERFLOWS = 8
_LONGEST_REASON = 500

Labelled = tuple[str, str]
"""A message's label and its text."""


class _Failed(Exception):
    def __init__(self, reason: str, needs_credential: bool = False) -> None:
        self.failure = SummaryFailure(reason, needs_credential)


class Summarizer:
    def __init__(self, upstreams: Upstreams, windows: Windows, timeout: float) -> None:
        self._upstreams = upstreams
        self._windows = windows
        self._timeout = timeout

    async def write(
        self, task: SummaryTask, credential: Headers, used: list[ReportedUsage]
    ) -> str | SummaryFailure:
        """Write a summary. Each call's reported usage is added to `used`, whatever comes of it."""
        try:
            summary = await self._write(task, credential, used)
        except _Failed as failed:
            metrics.summaries.labels("failed").inc()
            return failed.failure
        metrics.summaries.labels("done").inc()
        return summary

    async def _write(self, task: SummaryTask, credential: Headers, used: list[ReportedUsage]) -> str:
        model = task.policy.summarizer_model
        if not model:
            raise _Failed("No summarizer model is set.")
        dialect = DIALECTS[self._upstreams.serving(model).api or task.api]
        window = await self._windows.discovered(model, dialect.api, credential) or _ASSUMED_WINDOW
        passages = await workload.run(lambda: _passages(task))
        summary, overflows = task.previous, 0
        while passages:
            target = min(task.tokens, window // 6)
            # Models overshoot a small target by more than they do a large one.
            most = max(2 * target, min(2 * task.policy.summary_tokens, 256))
            room = int(0.85 * (window - most)) - estimate(_prompt(task, target, summary, []))
            if room < _SMALLEST_PART or overflows > _MOST_OVERFLOWS:
                raise _Failed(
                    f"The window of {model} is too small for the summary prompt and a part of the text."
                )
            part = _take(passages, room)
            prompt = _prompt(task, target, summary, part)
            reply = await self._ask(dialect, model, prompt, most, credential)
            if isinstance(reply, Overflow):
                passages.extendleft(reversed(part))
                overflows += 1
                if reply.limit and reply.limit < window:
                    window = reply.limit
                else:
                    window = int(0.6 * min(window, estimate(prompt) + most))
                continue
            used.append(reply.usage)
            metrics.count_tokens("summarizer", reply.usage)
            summary = _summary_in(dialect, reply, min(most, max(1.5 * estimate(prompt), 150)))
        return summary or "Nothing was said."

    async def _ask(
        self, dialect: Dialect, model: str, prompt: str, most_tokens: int, credential: Headers
    ) -> Reply | Overflow:
        upstream = self._upstreams.serving(model)
        request = jsontext.dumps(dialect.summary_request(model, prompt, most_tokens))
        try:
            async with asyncio.timeout(self._timeout):
                answer = await upstream.call(
                    "POST", dialect.path, api=dialect.api, credential=credential, body=request
                )
                body = await answer.read()
        except TimeoutError:
            raise _Failed(f"The summarizer did not answer within {self._timeout:g} seconds.") from None
        except UpstreamFailed as error:
            raise _Failed(error.message) from None
        reply = dialect.reply(jsontext.loads_object(body)) if answer.ok else Reply()
        if reply.messages:
            return reply
        if overflow := overflow_in(answer.status, body):
            return overflow
        # Providers quote the key in their errors, and this text is stored and shown.
        reason = error_message(body)
        for secret in filter(None, [upstream.api_key, *(value.decode("latin-1") for _, value in credential)]):
            reason = re.sub(rf"(?<!\w){re.escape(secret.rpartition(' ')[2])}(?!\w)", "[key]", reason)
        lacked_credential = answer.status in (401, 403) and not credential and not upstream.api_key
        raise _Failed(
            f"The summarizer answered {answer.status}: {reason[:_LONGEST_REASON]}", lacked_credential
        )


def _passages(task: SummaryTask) -> deque[Labelled]:
    read = DIALECTS[task.api].parse_encoded
    return deque(
        (f"[turn {meta.turn}, {meta.role}]", text)
        for meta, body in task.messages
        if (text := read(body).transcript)
    )


def _take(passages: deque[Labelled], room: int) -> list[Labelled]:
    """Remove as many as fit. One that could never fit is split, at white space if it has any."""
    part: list[Labelled] = []
    while passages:
        label, text = passages[0]
        size = estimate(label) + estimate(text) + 2
        if size > room and part:
            break
        passages.popleft()
        if size > room:
            end = characters_within(text, room)
            while estimate(text[:end]) > room:
                end = int(0.9 * end)
            end = max(text.rfind("\n", end // 2, end), text.rfind(" ", end // 2, end), 0) or end
            passages.appendleft((label, text[end:]))
            return [(label, text[:end])]
        part.append((label, text))
        room -= size
    return part


def _prompt(task: SummaryTask, tokens: int, previous: str | None, part: list[Labelled]) -> str:
    transcript = "\n\n".join([f"{label}\n{text}" for label, text in part])
    sections = [
        task.policy.summary_prompt or SUMMARY_PROMPT,
        previous and f"<previous_summary>\n{previous}\n</previous_summary>",
        f"<transcript>\n{transcript}\n</transcript>",
        task.focus and f"Above all, hold on to this: {task.focus}",
        f"Now write the summary, in at most {max(int(0.6 * tokens), 1)} words.",
    ]
    return "\n\n".join(filter(None, sections))


def _summary_in(dialect: Dialect, reply: Reply, most_tokens: float) -> str:
    try:
        parsed = [dialect.parse(message) for message in reply.messages]
    except Malformed:
        raise _Failed("The summarizer's reply is malformed.") from None
    text = "\n".join([message.text for message in parsed])
    # Some templates open the reasoning in the prompt, so the reply holds only its end.
    text = (text if "<think>" in text else text.split("</think>", 1)[-1]).strip()
    if any(message.has("call") for message in parsed):
        raise _Failed("The summarizer called a tool.")
    if any(_refuses(message) for message in reply.messages):
        raise _Failed(f"The summarizer refused: {text[:_LONGEST_REASON]}")
    if reply.cut_off:
        raise _Failed("The summarizer's reply was cut off.")
    if not text:
        raise _Failed("The summarizer's reply was empty, or only reasoning.")
    if (tokens := estimate(text)) > most_tokens:
        raise _Failed(
            f"The summary is too long: about {tokens} tokens, where {int(most_tokens)} are allowed."
        )
    return text


def _refuses(message: jsontext.Json) -> bool:
    return any(holder.get("refusal") for holder in (message, *jsontext.objects_in(message.get("content"))))
