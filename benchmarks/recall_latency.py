"""The time that recall adds to a request in a very long conversation."""

import argparse
import time
from itertools import cycle, islice
from pathlib import Path

from benchmarks.harness.corpus import Message, read_corpus, text_of
from benchmarks.harness.cutline import Cutline, database_name, run_cutline
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.results import Row, percentile, run
from benchmarks.harness.scripted_upstream import MODEL, ScriptedUpstream
from benchmarks.recall import REPLY_TOKENS, count, recall_policy

TOKENS = 8000
RECALL_TOKENS = {"off": 0, "on": 4000}
REQUESTS = 100


def long_history(texts: list[str], length: int) -> list[Message]:
    """Build a history by repeating the corpus, so that words have the frequencies of real text."""
    speakers = cycle(("user", "assistant"))
    return [
        {"role": next(speakers), "content": f"({number}) {text}"}
        for number, text in enumerate(islice(cycle(texts), length))
    ]


async def ask_ms(cutline: Cutline, conversation_id: str, question: str) -> float:
    body = {"model": MODEL, "max_tokens": REPLY_TOKENS, "messages": [{"role": "user", "content": question}]}
    start = time.perf_counter()
    await cutline.chat(body, {"X-Conversation-Id": conversation_id, "X-History": "append"})
    return (time.perf_counter() - start) * 1000


async def measure(options: argparse.Namespace) -> list[Row]:
    corpus = read_corpus(options.corpus)
    messages = long_history(
        [text_of(message) for chat in corpus for message in chat.messages], options.messages
    )
    questions = [question.question for chat in corpus for question in chat.qa]
    if not questions:
        raise BenchmarkError(f"{options.corpus} has no question")
    upstream = ScriptedUpstream(count, window=10 * TOKENS)
    off, on = [], []
    async with upstream.serve() as url, run_cutline(url, options.database_url) as cutline:
        # Warm up first, so that code which loads on first use counts against neither conversation.
        await ask_ms(cutline, "warm-up", questions[0])
        for name, recall_tokens in RECALL_TOKENS.items():
            await cutline.rest("PUT", f"conversations/{name}", {"messages": messages})
            await cutline.rest("PATCH", f"conversations/{name}/policy", recall_policy(TOKENS, recall_tokens))
        # An import is indexed after its reply.
        await cutline.server.settled_cpu_seconds()
        for question in islice(cycle(questions), REQUESTS + 1):
            off.append(await ask_ms(cutline, "off", question))
            on.append(await ask_ms(cutline, "on", question))

    first, *added = (slow - quick for slow, quick in zip(on, off, strict=True))
    last_messages = (text_of(attempt.body["messages"][-1]) for attempt in upstream.attempts[3:])
    row = {
        "Database": database_name(options.database_url),
        "Messages": len(messages),
        "Text MB": sum(len(message["content"]) for message in messages) / 1e6,
        "Requests": len(added),
        "With text recalled": sum("<recalled_history>" in text for text in last_messages),
        "Recall off, p50 ms": percentile(off[1:], 0.5),
        "Added p50 ms": percentile(added, 0.5),
        "Added p95 ms": percentile(added, 0.95),
        "Added to the first, ms": first,
    }
    return [row]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a JSONL file of conversations with questions")
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--database-url", help="a scratch database; default: a new SQLite file")
    run("recall_latency", parser, measure)
