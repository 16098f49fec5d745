"""A recorded coding run through Cutline: its cost against the agent alone, and what is kept."""

import argparse
import json
import uuid
from pathlib import Path

from benchmarks.harness.corpus import Message, read_corpus
from benchmarks.harness.cutline import run_cutline
from benchmarks.harness.kept import Kept
from benchmarks.harness.results import Row, progress, run
from benchmarks.harness.scripted_upstream import MODEL, PrefixCache, ScriptedUpstream, render
from benchmarks.memory import CACHE_STEP_CHARACTERS
from benchmarks.recall import count

# Prices are in plain input tokens, as on the default models of Claude Code and Codex.
CACHED, WRITTEN, WRITTEN_FOR_LONG, OUTPUT = 0.05, 1.25, 2, 5
INSTRUCTION_TOKENS, SUMMARY_TOKENS, REPLY_CAP = 13_000, 3000, 4096
# An agent compacts by itself at this share of the window, or at this size if that is less.
OWN_SHARE, OWN_LARGEST = 0.83, 350_000
INSTRUCTIONS: Message = {"role": "system", "content": "Rule" * INSTRUCTION_TOKENS}


def alone(messages: list[Message], window: int) -> tuple[PrefixCache, int]:
    """Replay an agent that replaces its history with a summary. Returns its cache and the summaries' size."""
    cache, summaries, context = PrefixCache(count, piece=CACHE_STEP_CHARACTERS), 0, [INSTRUCTIONS]
    for message in messages:
        if message["role"] == "assistant":
            prompt = render({"messages": context})
            if sum(map(count, prompt)) > min(OWN_SHARE * window, OWN_LARGEST):
                cache.read(prompt)
                summaries += 1
                context = [INSTRUCTIONS, {"role": "user", "content": f"{summaries:4}" * SUMMARY_TOKENS}]
            cache.read(render({"messages": context}))
        context.append(message)
    return cache, summaries * SUMMARY_TOKENS


async def replay(messages: list[Message], window: int, policy: str) -> Row:
    upstream, kept = ScriptedUpstream(count, window), Kept()
    cache, headers = (
        PrefixCache(count, piece=CACHE_STEP_CHARACTERS),
        {"x-opencode-session-id": uuid.uuid4().hex},
    )
    async with upstream.serve() as url, run_cutline(url, policy=json.loads(policy)) as cutline:
        for position, reply in enumerate(messages):
            if reply["role"] == "assistant":
                upstream.reply, history = reply, [INSTRUCTIONS, *messages[:position]]
                await cutline.chat({"model": MODEL, "messages": history, "max_tokens": REPLY_CAP}, headers)
                sent = upstream.attempts.pop().body
                cache.read(render(sent))
                kept.note(history, sent["messages"], reply)
    own, output = alone(messages, window)
    cost, long_cost = (
        cache.cost_at(CACHED, price) / (own.cost_at(CACHED, price) + OUTPUT * output)
        for price in (WRITTEN, WRITTEN_FOR_LONG)
    )
    return {
        "Window": window,
        "Policy": f"`{policy}`",
        "Cost": cost,
        "With writes at 2": long_cost,
        **kept.shares("Previous reply", "Last five closing replies", "This turn's words", "Edits grounded"),
    }


async def measure(options: argparse.Namespace) -> list[Row]:
    [chat], rows = read_corpus(options.corpus), []
    for window in options.window:
        for policy in options.policy:
            progress(f"{window} {policy}")
            rows.append(await replay(chat.messages, window, policy))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a JSONL file with one conversation")
    parser.add_argument("--window", type=int, nargs="+", default=[1_000_000, 200_000, 64_000])
    parser.add_argument("--policy", nargs="+", default=["{}"], help="JSON objects")
    run("agent_cost", parser, measure)
