"""An upstream that costs as little as it can: it never parses a request, and keeps no state.

The last user message ends in an order, which says how to reply. The reply names the order, so
a client can tell its own reply from any other.
"""

import asyncio
import random
import re
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import uvloop
from aiohttp import web

from benchmarks.harness.processes import HOST, free_port, serve
from benchmarks.harness.prose import prose

MODEL, AGENT_MODEL = "benchmark-model", "benchmark-agent-model"
BYTES_PER_TOKEN = 4
_ORDER = re.compile(rb'Order (\w+) for (\d+) characters in (\d+) chunks (\d+) ms apart\."')
_ENVELOPE = {"id": "chatcmpl-benchmark", "created": 1, "model": MODEL}


class Order(NamedTuple):
    name: str
    characters: int
    chunks: int = 0
    gap_ms: int = 0

    def __str__(self) -> str:
        return "Order {} for {} characters in {} chunks {} ms apart.".format(*self)

    def reply(self) -> str:
        return f"Reply to {self.name}. {_filler(self.characters)}"


@cache
def _filler(characters: int) -> str:
    return prose(random.Random(0), characters)


def _order_in(body: bytes) -> Order:
    """An order ends its message. A request without one is a proxy asking for a summary."""
    found = _ORDER.match(body, max(0, body.rfind(b"Order ")))
    return Order(found[1].decode(), *map(int, found.groups()[1:])) if found else Order("summary", 1000)


def _event(choices: list[object], **fields: object) -> bytes:
    chunk = {**_ENVELOPE, "object": "chat.completion.chunk", "choices": choices, **fields}
    return b"data: %b\n\n" % msgspec.json.encode(chunk)


def _delta(finish_reason: str | None = None, **delta: str) -> bytes:
    return _event([{"index": 0, "delta": delta, "finish_reason": finish_reason}])


async def _chat(request: web.Request) -> web.StreamResponse:
    body = await request.read()
    order = _order_in(body)
    text = order.reply()
    prompt, completion = len(body) // BYTES_PER_TOKEN, len(text) // BYTES_PER_TOKEN
    usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    if not order.chunks:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        reply = {**_ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": usage}
        return web.Response(body=msgspec.json.encode(reply), content_type="application/json")

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(_delta(role="assistant", content=""))
    began = time.monotonic()
    for chunk in range(order.chunks):
        start, end = (len(text) * edge // order.chunks for edge in (chunk, chunk + 1))
        await response.write(_delta(content=text[start:end]))
        # Late wake-ups do not add up, so a stream lasts as long on a busy machine as on an idle one.
        await asyncio.sleep(began + (chunk + 1) * order.gap_ms / 1000 - time.monotonic())
    ending = _event([], usage=usage) if b"include_usage" in body else b""
    await response.write_eof(_delta("stop") + ending + b"data: [DONE]\n\n")
    return response


async def _messages(request: web.Request) -> web.Response:
    """Answer with one more step of an agent's turn."""
    body = await request.read()
    order = _order_in(body)
    call = {
        "type": "tool_use",
        "id": f"toolu_{order.name}",
        "name": "Read",
        "input": {"file_path": f"{order.name}.py"},
    }
    usage = {
        "input_tokens": len(body) // BYTES_PER_TOKEN,
        "output_tokens": order.characters // BYTES_PER_TOKEN,
    }
    content = [{"type": "text", "text": order.reply()}, call]
    reply = {
        "id": "msg_benchmark",
        "type": "message",
        "role": "assistant",
        "model": AGENT_MODEL,
        "content": content,
    }
    encoded = msgspec.json.encode(reply | {"stop_reason": "tool_use", "usage": usage})
    return web.Response(body=encoded, content_type="application/json")


async def _models(_: web.Request) -> web.Response:
    return web.json_response({"object": "list", "data": [{"id": MODEL, "object": "model"}]})


@asynccontextmanager
async def run_fast_upstream() -> AsyncIterator[str]:
    """Run it in a process of its own, and give the base URL."""
    port = free_port()
    env = {"PYTHONPATH": str(Path(__file__).parents[2])}
    async with serve([sys.executable, "-m", __name__, str(port)], port, env) as server:
        yield f"{server.url}/v1"


if __name__ == "__main__":
    app = web.Application(client_max_size=2**28)
    app.add_routes(
        [
            web.post("/v1/chat/completions", _chat),
            web.post("/v1/messages", _messages),
            web.get("/v1/models", _models),
        ]
    )
    web.run_app(
        app, host=HOST, port=int(sys.argv[1]), backlog=2048, access_log=None, loop=uvloop.new_event_loop()
    )
