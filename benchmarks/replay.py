"""Replays recorded conversations through Cutline: do they fit the window, and what do they cost?"""

import argparse
import asyncio
import json
import random
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from benchmarks.harness.corpus import Conversation, Message, read_corpus, text_of
from benchmarks.harness.cutline import Cutline, run_cutline
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.prose import prose
from benchmarks.harness.results import Row, progress, run
from benchmarks.harness.scripted_upstream import MODEL, SUMMARIZER, PrefixCache, ScriptedUpstream, render


@dataclass
class Tally:
    requests: int = 0
    unavoidable_overflows: int = 0
    other_overflows: int = 0
    retried: int = 0
    followers: int = 0
    extending: int = 0
    full_history_cost: float = 0


def least_request(body: dict[str, Any]) -> dict[str, Any]:
    """Return the parts that Cutline may never alter: tools, instructions and the current user message."""
    messages = body["messages"]
    instructions = takewhile(lambda message: message["role"] in ("system", "developer"), messages)
    users = [message for message in messages if message["role"] == "user"]
    return {**body, "messages": [*instructions, *users[-1:]]}


@dataclass
class Replay:
    cutline: Cutline
    upstream: ScriptedUpstream
    tally: Tally

    async def conversation(self, conversation: Conversation) -> None:
        """Ask for each assistant message in turn, resending the history with no id, as most clients do."""
        self.upstream.cache.clear()
        full_history = PrefixCache(self.upstream.count)
        tools = {"tools": conversation.tools} if conversation.tools else {}
        previous: list[str] = []
        for position, message in enumerate(conversation.messages):
            if message["role"] != "assistant" or position == 0:
                continue
            body = {"model": MODEL, "messages": conversation.messages[:position], **tools}
            self.upstream.reply = message
            if sent := await self._request(body):
                full_history.read(render(body))
                if previous:
                    self.tally.followers += 1
                    self.tally.extending += sent[: len(previous)] == previous
                previous = sent
        self.tally.full_history_cost += full_history.cost

    async def _request(self, body: dict[str, Any]) -> list[str] | None:
        """Return the prompt that the upstream accepted, or None if the client got an overflow error."""
        attempts = self.upstream.attempts
        attempts.clear()
        async with self.cutline.session.post(self.cutline.chat_url, json=body) as response:
            reply = await response.json()
        self.tally.requests += 1
        self.tally.retried += len(attempts) > 1
        least = least_request(body)
        if not response.ok:
            if reply["error"]["code"] != "context_length_exceeded":
                raise BenchmarkError(f"status {response.status}: {reply}")
            unavoidable = self.upstream.size(least) >= self.upstream.window
            self.tally.unavoidable_overflows += unavoidable
            self.tally.other_overflows += not unavoidable
            return None

        sent = render(attempts[-1].body)
        if reply["choices"][0]["message"] != self.upstream.reply:
            raise BenchmarkError("the reply was altered")
        if not all(any(text_of(message) in block for block in sent) for message in least["messages"]):
            raise BenchmarkError("the instructions or the current user message did not arrive whole")
        await self._wait_for_summary(response.headers["X-Conversation-Id"])
        return sent

    async def _wait_for_summary(self, conversation_id: str) -> None:
        """Wait for a summary to finish, as it would while a person reads the reply."""
        async with asyncio.timeout(60):
            while True:
                usage = await self.cutline.rest("GET", f"conversations/{conversation_id}/usage")
                if usage["state"] != "summarizing":
                    return
                await asyncio.sleep(0.01)


def long_turn(steps: int) -> Conversation:
    """Make up one task. Each step says a little and reads a file, and every eighth writes one."""
    source = random.Random(0)
    messages: list[Message] = [{"role": "user", "content": prose(source, 400)}]
    for step in range(steps):
        written = {} if step % 8 else {"content": prose(source, 2000)}
        function = {"name": "file", "arguments": json.dumps({"path": f"{step}.py", **written})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": prose(source, 200), "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": call["id"], "content": prose(source, source.randint(100, 2000))}
        )
    return Conversation([*messages, {"role": "assistant", "content": "Done."}])


async def measure(options: argparse.Namespace) -> list[Row]:
    tokenizer = Tokenizer.from_pretrained(options.tokenizer).compile()
    count = cache(lambda text: len(tokenizer.encode(text).ids))
    rows = []
    corpora = {path.stem: read_corpus(path) for path in options.corpus}
    corpora |= {f"One turn of {steps} steps": [long_turn(steps)] for steps in options.steps}
    for name, conversations in corpora.items():
        for strategy in options.strategy:
            progress(f"{name}, {strategy}")
            upstream = ScriptedUpstream(count, options.window, lists_window=not options.unlisted)
            policy = {} if strategy == "drop" else {"strategy": strategy, "summarizer_model": SUMMARIZER}
            tally = Tally()
            async with upstream.serve() as url, run_cutline(url, policy=policy) as cutline:
                for conversation in conversations:
                    await Replay(cutline, upstream, tally).conversation(conversation)
            rows.append(
                {
                    "Corpus": name,
                    "Window": f"{options.window:,}{', unlisted' if options.unlisted else ''}",
                    "Strategy": f"`{strategy}`",
                    "Requests": tally.requests,
                    "Overflows: user message too large": tally.unavoidable_overflows,
                    "Overflows: other": tally.other_overflows,
                    "Retried %": 100 * tally.retried / tally.requests,
                    "Extending %": 100 * tally.extending / tally.followers if tally.followers else None,
                    "Input cost": upstream.cache.cost / tally.full_history_cost,
                }
            )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="*", type=Path, help="JSONL files of conversations")
    parser.add_argument("--steps", nargs="+", type=int, default=[], help="also a made-up turn this long")
    parser.add_argument("--window", type=int, default=16_384)
    parser.add_argument(
        "--strategy", nargs="+", choices=("drop", "keep_opening", "summarize"), default=["drop"]
    )
    parser.add_argument("--unlisted", action="store_true", help="give the window only in overflow errors")
    parser.add_argument(
        "--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a model on Hugging Face"
    )
    run("replay", parser, measure)
