"""A coding agent in one long turn, on the Messages API. It grows by a step with each request."""

import random
import time
import uuid
from collections.abc import Sequence
from typing import Any

import aiohttp
import msgspec

from benchmarks.harness.chats import Reply
from benchmarks.harness.fast_upstream import AGENT_MODEL, Order
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.prose import prose

OUTPUT_CHARACTERS, REPLY_CHARACTERS = 2000, 100
_MARK = {"cache_control": {"type": "ephemeral"}}
_TOOLS = [
    {"name": f"Tool{n}", "description": prose(random.Random(n), 1500), "input_schema": {"type": "object"}}
    for n in range(12)
]
_FIELDS = {
    "model": AGENT_MODEL,
    "max_tokens": 4096,
    "system": [{"type": "text", "text": prose(random.Random(0), 7000), **_MARK}],
}


def _result(call_id: str, text: str, **more: Any) -> dict[str, Any]:
    return {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text, **more}],
    }


def turn_of(steps: int, seed: int = 0) -> list[dict[str, Any]]:
    """Give a task with its rules and so many steps. The last waits for its result."""
    name, source = uuid.uuid4().hex[:8], random.Random(seed)
    texts = [f"<system-reminder>{prose(source, 2000)}</system-reminder>", f"Task {name}"]
    messages: list[dict[str, Any]] = [
        {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}
    ]
    for step in range(steps):
        tool = "Read" if step else "Skill"
        call = {
            "type": "tool_use",
            "id": f"toolu_{step}",
            "name": tool,
            "input": {"file_path": f"{name}{step}.py"},
        }
        messages.append(
            {
                "role": "assistant",
                "content": [{"type": "text", "text": prose(source, REPLY_CHARACTERS)}, call],
            }
        )
        messages.append(_result(call["id"], prose(source, OUTPUT_CHARACTERS)))
    return messages[:-1]


class Agent:
    """Sends its whole history under Claude Code's session header, or with `append_to` only what is new."""

    def __init__(self, urls: Sequence[str], steps: int, seed: int = 0, append_to: str | None = None) -> None:
        self._urls = [url.replace("chat/completions", "messages") for url in urls]
        self._source, self._steps, self._appends = random.Random(seed), seed, bool(append_to)
        self._headers = {
            "x-claude-code-session-id": append_to or uuid.uuid4().hex,
            "anthropic-version": "2023-06-01",
        }
        self._headers |= {"X-History": "append"} if append_to else {}
        self._opening = msgspec.json.encode(_FIELDS | {"tools": _TOOLS})[:-1] + b',"messages":['
        self._history = [] if append_to else [msgspec.json.encode(turn_of(steps, seed))[1:-1], b","]
        self._call_id = f"toolu_{steps - 1}"

    async def ask(self, session: aiohttp.ClientSession) -> Reply:
        order = Order(uuid.uuid4().hex[:12], REPLY_CHARACTERS)
        output = f"{prose(self._source, OUTPUT_CHARACTERS)} {order}"
        newest = msgspec.json.encode(_result(self._call_id, output, **_MARK))
        body = aiohttp.BytesPayload(b"".join([self._opening, *self._history, newest, b"]}"]))
        sent = time.perf_counter()
        async with session.post(
            self._urls[self._steps % len(self._urls)], data=body, headers=self._headers
        ) as response:
            raw = await response.read()
        ended = time.perf_counter()
        if response.status != 200 or order.reply() != msgspec.json.decode(raw)["content"][0]["text"]:
            raise BenchmarkError(f"status {response.status}, or the wrong reply: {raw[:500]!r}")
        reply = msgspec.json.decode(raw)
        if not self._appends:
            step = [_result(self._call_id, output), {"role": "assistant", "content": reply["content"]}]
            self._history += [msgspec.json.encode(step)[1:-1], b","]
        self._call_id, self._steps = reply["content"][1]["id"], self._steps + 1
        return Reply(sent, ended, ended, reply["usage"]["input_tokens"])
