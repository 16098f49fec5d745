"""What a policy costs and what it remembers, measured in the same replay."""

import argparse
import json
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.harness.corpus import Conversation, Message, read_corpus, text_of
from benchmarks.harness.cutline import Cutline, run_cutline
from benchmarks.harness.kept import Kept, readable
from benchmarks.harness.results import Row, progress, run
from benchmarks.harness.scripted_upstream import MODEL, PrefixCache, ScriptedUpstream, render
from benchmarks.recall import count

# Providers match a prefix in steps of 128 tokens.
CACHE_STEP_CHARACTERS = 512


@dataclass
class Tally:
    evidence: list[float] = field(default_factory=list)
    kept: Kept = field(default_factory=Kept)
    user_messages: list[bool] = field(default_factory=list)
    costs: dict[tuple[str, int | None], float] = field(default_factory=dict)

    def ratio(self, piece: int | None) -> float:
        return self.costs["sent", piece] / self.costs["whole", piece]


async def replay(cutline: Cutline, upstream: ScriptedUpstream, chat: Conversation, tally: Tally) -> None:
    headers, messages = {"X-Conversation-Id": uuid.uuid4().hex}, chat.messages
    caches = {
        (kind, piece): PrefixCache(count, piece=piece)
        for kind in ("sent", "whole")
        for piece in (None, CACHE_STEP_CHARACTERS)
    }

    async def send(history: list[Message]) -> dict[str, Any]:
        upstream.attempts.clear()
        await cutline.chat({"model": MODEL, "messages": history}, headers)
        return upstream.attempts[-1].body

    for position, reply in enumerate(messages):
        if reply["role"] != "assistant" or not position:
            continue
        upstream.reply, history = reply, messages[:position]
        sent = await send(history)
        prompts = {"sent": render(sent), "whole": render({"messages": history})}
        for (kind, _), cache in caches.items():
            cache.read(prompts[kind])
        tally.kept.note(history, sent["messages"], reply)
    for key, cache in caches.items():
        tally.costs[key] = tally.costs.get(key, 0) + cache.cost
    shown = readable(sent["messages"])
    tally.user_messages += [text_of(each).strip() in shown for each in history if each["role"] == "user"]

    # Each question branches off the end of the conversation, so no request includes an earlier question.
    upstream.reply = {"role": "assistant", "content": "Noted."}
    ended = messages if messages[-1]["role"] == "assistant" else [*messages, upstream.reply]
    for question in (each for each in chat.qa if each.evidence):
        shown = readable((await send([*ended, {"role": "user", "content": question.question}]))["messages"])
        tally.evidence.append(mean(text_of(messages[at]).strip() in shown for at in set(question.evidence)))


async def measure(options: argparse.Namespace) -> list[Row]:
    rows = []
    for policy in options.policy:
        progress(policy)
        upstream, tally = ScriptedUpstream(count, options.window), Tally()
        fields = json.loads(policy) | {"context_window": options.window}
        async with upstream.serve() as url, run_cutline(url, policy=fields) as cutline:
            for chat in read_corpus(options.corpus):
                await replay(cutline, upstream, chat, tally)
        rows.append(
            {
                "Corpus": options.corpus.stem,
                "Window": options.window,
                "Policy": f"`{policy}`",
                "Cost": tally.ratio(CACHE_STEP_CHARACTERS),
                "Cost, by whole messages": tally.ratio(None),
                "Evidence": mean(tally.evidence) if tally.evidence else None,
                **tally.kept.shares("Previous reply", "Edits grounded"),
                "User messages sent at the end": mean(tally.user_messages),
            }
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a JSONL file of conversations")
    parser.add_argument("--window", type=int, default=16_384)
    parser.add_argument("--policy", nargs="+", default=["{}", '{"digest": true}'], help="JSON objects")
    run("memory", parser, measure)
