"""The `--demo` upstream: a stand-in model that replies with what it was sent."""

import asyncio
import re
import uuid
from collections.abc import AsyncIterator

import httpx

from app import jsontext
from app.core.history.message import ParsedMessage
from app.core.tokens import estimate
from app.dialects import DIALECTS
from app.dialects.base import member
from app.dialects.requests import RequestBody, parse_messages, read_request
from app.errors import BadRequest, CutlineError, NotFound
from app.jsontext import Json
from app.upstream.demo_replies import SHAPES

_WINDOWS = {"demo": 4096, "demo-summarizer": 32768}
_LINES_SHOWN = 12
_SUMMARY_HEADING = "[Demo summary] The user said:"


def demo_transport() -> httpx.AsyncBaseTransport:
    return httpx.MockTransport(_answer)


async def _answer(call: httpx.Request) -> httpx.Response:
    path = call.url.path.removeprefix("/v1/")
    if path == "models":
        models = [
            {
                "id": name,
                "object": "model",
                "created": 0,
                "owned_by": "cutline-demo",
                "context_length": window,
            }
            for name, window in _WINDOWS.items()
        ]
        return _json(200, {"object": "list", "data": models})
    dialect = next((dialect for dialect in DIALECTS.values() if dialect.path == path), None)
    try:
        if not dialect:
            raise NotFound(f"The demo model has no /v1/{path}.")
        return _reply(read_request(dialect, call.content, len(call.content)))
    except CutlineError as error:
        return _json(error.status, (dialect or DIALECTS["chat"]).error_body(error))


def _reply(request: RequestBody) -> httpx.Response:
    if request.dialect.previous_response(request.fields):
        raise NotFound("The demo model knows no such previous response.", param="previous_response_id")
    messages = parse_messages(request.dialect, [*request.instructions.messages, *request.bodies], 0)
    prompt = request.tool_tokens + sum(message.tokens for message in messages)
    window = _WINDOWS.get(request.model, _WINDOWS["demo"])
    if prompt > window:
        problem = f"The demo model's maximum context length is {window} tokens, and it was sent {prompt}."
        raise BadRequest(problem, code="context_length_exceeded")
    to_summarize = len(messages) == 1 and "<transcript>" in messages[0].text
    text = _summary(messages[0].text) if to_summarize else _echo(messages)
    body, events = SHAPES[request.dialect.api](uuid.uuid4().hex, request.model, text, prompt, estimate(text))
    if not request.stream:
        return _json(200, body)
    if not jsontext.as_object(member(request.fields, "stream_options")).get("include_usage"):
        events = [event for event in events if event.get("choices") != []]
    return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=_stream(events))


def _echo(messages: list[ParsedMessage]) -> str:
    lines = [f"- {message.role}: {_excerpt(message.transcript, 70)}" for message in messages]
    if len(lines) > _LINES_SHOWN:
        lines[4:-7] = [f"- … and {len(lines) - 11} more …"]
    count = "1 message" if len(messages) == 1 else f"{len(messages)} messages"
    return "\n".join([f"[Demo model] I was sent {count}:", *lines])


def _summary(prompt: str) -> str:
    previous = re.search(r"^<previous_summary>\n(.*?)\n</previous_summary>", prompt, re.MULTILINE | re.DOTALL)
    earlier = [line for line in previous[1].splitlines() if line != _SUMMARY_HEADING] if previous else []
    said = re.findall(r"^\[turn (\d+), user\]\n(.*)", prompt, re.MULTILINE)
    lines = [*earlier, *(f"- Turn {turn}: {_excerpt(text, 60)}" for turn, text in said)]
    return "\n".join([_SUMMARY_HEADING, *lines[-20:]])


def _excerpt(text: str, width: int) -> str:
    line = " ".join(text[: 4 * width].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def _json(status: int, body: Json) -> httpx.Response:
    return httpx.Response(status, headers={"content-type": "application/json"}, content=jsontext.dumps(body))


async def _stream(events: list[Json]) -> AsyncIterator[bytes]:
    for event in events:
        name = b"event: %b\n" % event["type"].encode() if "type" in event else b""
        yield b"%bdata: %b\n\n" % (name, jsontext.dumps(event))
        await asyncio.sleep(0.005)
    if "choices" in events[0]:
        yield b"data: [DONE]\n\n"
