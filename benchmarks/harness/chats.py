"""Conversations that grow by a turn with each request, and check every reply."""

import random
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec

from benchmarks.harness.fast_upstream import MODEL, Order
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.prose import prose

# The window that each proxy is given, where it has such a setting.
WINDOW = 32_768
CUTTING_POLICY = {"context_window": WINDOW}


@dataclass(frozen=True)
class Shape:
    """A conversation's starting history, and how its replies arrive."""

    messages: int = 0
    characters: int = 1000
    chunks: int = 0
    gap_ms: int = 0


SMALL = Shape(characters=100)
HISTORY_200_KB = Shape(messages=200)
HISTORY_2_MB = Shape(messages=2000)
STREAM = Shape(chunks=200, gap_ms=2)


@dataclass(frozen=True)
class Reply:
    """Times are from `time.perf_counter`."""

    sent: float
    began: float
    ended: float
    prompt_tokens: int

    @property
    def ms(self) -> float:
        return (self.ended - self.sent) * 1000


def history(shape: Shape, seed: int = 0) -> list[dict[str, str]]:
    """Every message is unique, so that no cache can serve one conversation from another."""
    name, source = uuid.uuid4().hex[:8], random.Random(seed)
    return [
        {"role": ("user", "assistant")[n % 2], "content": f"{name}-{n} {prose(source, shape.characters)}"}
        for n in range(shape.messages)
    ]


class Chat:
    """A client that resends its whole history with no id, or appends to a stored conversation.

    It keeps the history encoded, so that its own work stays small beside a proxy's. Requests go to
    each of `urls` in turn.
    """

    def __init__(
        self,
        urls: Sequence[str],
        shape: Shape,
        seed: int = 0,
        append_to: str | None = None,
        rewrites: bool = False,
    ):
        """With `rewrites`, the first message opens with a clock, which moves on with every request."""
        self._rewrites = rewrites
        self.urls = urls
        self.shape = shape
        self.conversation_id = append_to
        self.turns = 0
        self.new_bytes = 0
        self._seed = seed
        self._source = random.Random(seed)
        self._headers = {"X-History": "append", "X-Conversation-Id": append_to} if append_to else {}
        stream = b'"stream":true,"stream_options":{"include_usage":true},' if shape.chunks else b""
        self._opening = b'{"model":"%b",%b"messages":[' % (MODEL.encode(), stream)
        self._history = [msgspec.json.encode(history(shape, seed))[1:-1], b","] if shape.messages else []

    async def ask(self, session: aiohttp.ClientSession) -> Reply:
        shape = self.shape
        order = Order(uuid.uuid4().hex[:12], shape.characters, shape.chunks, shape.gap_ms)
        question = _encode("user", f"{prose(self._source, shape.characters // 4)} {order}")
        earlier = self._history
        if self._rewrites:
            clock = b'"content":"<context>Minute %d</context> ' % self.turns
            earlier = [earlier[0].replace(b'"content":"', clock, 1), *earlier[1:]]
        body = aiohttp.BytesPayload(b"".join([self._opening, *earlier, question, b"]}"]))
        url = self.urls[(self._seed + self.turns) % len(self.urls)]

        sent = time.perf_counter()
        async with session.post(url, data=body, headers=self._headers) as response:
            first = await response.content.readany()
            began = time.perf_counter()
            raw = first + await response.content.read()
        ended = time.perf_counter()

        if response.status != 200:
            raise BenchmarkError(f"status {response.status}: {raw[:500]!r}")
        text, usage = _read_stream(raw) if shape.chunks else _read_completion(raw)
        if text != order.reply():
            raise BenchmarkError(f"the wrong reply to {order.name}: {text[:200]!r}")
        self._check_recognised(response.headers.get("X-Conversation-Id"))

        turn = b"%b,%b," % (question, _encode("assistant", text))
        if not self._headers:
            self._history.append(turn)
        self.turns += 1
        self.new_bytes += len(turn)
        return Reply(sent, began, ended, usage["prompt_tokens"])

    def _check_recognised(self, conversation_id: str | None) -> None:
        if self.conversation_id not in (None, conversation_id):
            raise BenchmarkError(f"conversation {self.conversation_id} went on as {conversation_id}")
        self.conversation_id = conversation_id


def _encode(role: str, text: str) -> bytes:
    return msgspec.json.encode({"role": role, "content": text})


def _read_completion(raw: bytes) -> tuple[str, Any]:
    reply = msgspec.json.decode(raw)
    return reply["choices"][0]["message"]["content"], reply["usage"]


def _read_stream(raw: bytes) -> tuple[str, Any]:
    events = [line[5:].strip() for line in raw.split(b"\n") if line.startswith(b"data:")]
    if events[-1:] != [b"[DONE]"]:
        raise BenchmarkError(f"a stream broke off: {raw[-500:]!r}")
    chunks = [msgspec.json.decode(event) for event in events[:-1]]
    deltas = (choice["delta"] for chunk in chunks for choice in chunk["choices"])
    return "".join(delta.get("content") or "" for delta in deltas), chunks[-1]["usage"]
