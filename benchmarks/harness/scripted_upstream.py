"""An upstream that counts tokens, enforces a window, simulates a prefix cache and replies as told."""

import json
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from aiohttp import web

from benchmarks.harness.corpus import Message, text_of
from benchmarks.harness.processes import HOST, free_port

CACHED_PRICE = 0.1
UNCACHED_PRICE = 1.25
SUMMARY_CHARACTERS = 2500
# Cutline remembers a window by upstream and model, so each run has models of its own.
MODEL = f"scripted-{uuid.uuid4().hex[:8]}"
SUMMARIZER = f"{MODEL}-summarizer"


def render(body: dict[str, Any]) -> list[str]:
    """The prompt as a chat template would write it: the tools, then one block for each message."""
    blocks = [json.dumps(body["tools"])] if body.get("tools") else []
    for message in body["messages"]:
        calls = "".join(json.dumps(call["function"]) for call in message.get("tool_calls") or [])
        blocks.append(f"<|im_start|>{message['role']}\n{text_of(message)}{calls}<|im_end|>\n")
    return blocks


@dataclass
class PrefixCache:
    """Remembers every prompt for ever, and matches whole blocks, or whole pieces of so many characters."""

    count: Callable[[str], int]
    piece: int | None = None
    cached: int = 0
    written: int = 0
    _prefixes: set[int] = field(default_factory=set)

    def read(self, blocks: list[str]) -> int:
        """Charge for a prompt, and give the tokens that were cached."""
        if piece := self.piece:
            blocks = [block[at : at + piece] for block in blocks for at in range(0, len(block), piece)]
        prefixes = list(accumulate(blocks, lambda prefix, block: hash((prefix, block)), initial=0))[1:]
        sizes = [self.count(block) for block in blocks]
        cached = sum(size for size, prefix in zip(sizes, prefixes, strict=True) if prefix in self._prefixes)
        self._prefixes.update(prefixes)
        self.cached += cached
        self.written += sum(sizes) - cached
        return cached

    def clear(self) -> None:
        """Forget the prompts, and keep what they have cost."""
        self._prefixes.clear()

    @property
    def cost(self) -> float:
        return self.cost_at(CACHED_PRICE, UNCACHED_PRICE)

    def cost_at(self, cached_price: float, written_price: float) -> float:
        return self.cached * cached_price + self.written * written_price


@dataclass
class Attempt:
    body: dict[str, Any]
    tokens: int
    accepted: bool


class ScriptedUpstream:
    def __init__(self, count: Callable[[str], int], window: int, *, lists_window: bool = True) -> None:
        self.count = count
        self.window = window
        self.lists_window = lists_window
        self.cache = PrefixCache(count)
        self.reply: Message = {"role": "assistant", "content": "Noted."}
        self.attempts: list[Attempt] = []

    def size(self, body: dict[str, Any]) -> int:
        return sum(map(self.count, render(body)))

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        """Listen, and give the base URL."""
        app = web.Application(client_max_size=2**28)
        app.add_routes([web.get("/v1/models", self._models), web.post("/v1/chat/completions", self._chat)])
        runner = web.AppRunner(app)
        await runner.setup()
        port = free_port()
        await web.TCPSite(runner, HOST, port).start()
        try:
            yield f"http://{HOST}:{port}/v1"
        finally:
            await runner.cleanup()

    async def _models(self, _: web.Request) -> web.Response:
        window = {"max_model_len": self.window} if self.lists_window else {}
        models = [{"id": name, "object": "model", **window} for name in (MODEL, SUMMARIZER)]
        return web.json_response({"object": "list", "data": models})

    async def _chat(self, request: web.Request) -> web.Response:
        body = await request.json()
        tokens = self.size(body)
        wanted = tokens + (body.get("max_completion_tokens") or body.get("max_tokens") or 1)
        if body["model"] == SUMMARIZER:
            reply = {"role": "assistant", "content": self._summary(body)}
        else:
            reply = self.reply
            self.attempts.append(Attempt(body, tokens, accepted=wanted <= self.window))
        if wanted > self.window:
            message = (
                f"This model's maximum context length is {self.window} tokens. "
                f"However, your messages resulted in {wanted} tokens."
            )
            error = {"message": message, "type": "invalid_request_error", "code": "context_length_exceeded"}
            return web.json_response({"error": error}, status=400)
        completion = self.size({"messages": [reply]})
        usage = {
            "prompt_tokens": tokens,
            "completion_tokens": completion,
            "total_tokens": tokens + completion,
            "prompt_tokens_details": {"cached_tokens": self.cache.read(render(body))},
        }
        finish = "tool_calls" if reply.get("tool_calls") else "stop"
        choices = [{"index": 0, "message": reply, "finish_reason": finish}]
        return web.json_response(
            {"object": "chat.completion", "model": body["model"], "choices": choices, "usage": usage}
        )

    def _summary(self, body: dict[str, Any]) -> str:
        """A stand-in of a summary's size, which differs whenever its transcript does."""
        transcript = text_of(body["messages"][-1]).rpartition("</transcript>")[0]
        return "Summary: " + transcript[-min(SUMMARY_CHARACTERS, self.window // 4) :]
