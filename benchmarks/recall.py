"""The share of each question's evidence that the model is shown, with recall and without."""

import argparse
import math
import re
import uuid
from pathlib import Path
from statistics import mean

from benchmarks.harness.corpus import Conversation, Question, read_corpus, text_of
from benchmarks.harness.cutline import Cutline, database_name, run_cutline
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.results import Row, run
from benchmarks.harness.scripted_upstream import MODEL, ScriptedUpstream

REPLY_TOKENS = 256
_RECALLED = re.compile(r"<recalled_history>.*</recalled_history>", re.DOTALL)


def count(text: str) -> int:
    return math.ceil(len(text) / 4)


def recall_policy(tokens: int, recall_tokens: int) -> dict[str, float]:
    """Return a policy that sends `recall_tokens` of recall, and recent turns in the rest of `tokens`."""
    return {
        "context_window": 2 * (tokens - recall_tokens) + recall_tokens + REPLY_TOKENS,
        "compact_at": 0.501,
        "compact_to": 0.5,
        "recall_tokens": recall_tokens,
    }


async def ask(cutline: Cutline, upstream: ScriptedUpstream, chat: Conversation, question: Question) -> Row:
    """Ask in a new copy of the conversation, so that no question sees another.

    The last exchange goes through the proxy first, so that sizes are corrected by a reply's usage,
    as they are in any live conversation.
    """
    messages = chat.messages
    if messages[-1]["role"] != "assistant":
        messages = [*messages, {"role": "assistant", "content": "Noted."}]
    conversation_id = uuid.uuid4().hex
    upstream.reply = messages[-1]
    upstream.attempts.clear()
    for history in (messages[:-1], [*messages, {"role": "user", "content": question.question}]):
        body = {"model": MODEL, "max_tokens": REPLY_TOKENS, "messages": history}
        await cutline.chat(body, {"X-Conversation-Id": conversation_id})
    await cutline.rest("DELETE", f"conversations/{conversation_id}")

    sent = upstream.attempts[-1]
    shown = "\n".join(map(text_of, sent.body["messages"]))
    return {
        "score": mean(text_of(messages[index]).strip() in shown for index in set(question.evidence)),
        "sent": sent.tokens,
        "recalled": sum(map(count, _RECALLED.findall(shown))),
    }


async def measure(options: argparse.Namespace) -> list[Row]:
    questions = [(chat, q) for chat in read_corpus(options.corpus) for q in chat.qa if q.evidence]
    if not questions:
        raise BenchmarkError(f"{options.corpus} has no question with evidence")
    upstream = ScriptedUpstream(count, window=10 * options.tokens)
    rows = []
    async with upstream.serve() as url, run_cutline(url, options.database_url) as cutline:
        for context, recall_tokens in (("Newest turns only", 0), ("With recall", options.recall_tokens)):
            await cutline.rest("PATCH", "policy", recall_policy(options.tokens, recall_tokens))
            asked = [await ask(cutline, upstream, chat, question) for chat, question in questions]
            rows.append(
                {
                    "Corpus": options.corpus.stem,
                    "Database": database_name(options.database_url),
                    "Context": context,
                    "Questions": len(asked),
                    "Evidence shown": mean(row["score"] for row in asked),
                    "Mean tokens sent": mean(row["sent"] for row in asked),
                    "Most tokens sent": max(row["sent"] for row in asked),
                    "Mean tokens recalled": mean(row["recalled"] for row in asked),
                }
            )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a JSONL file of conversations with questions")
    parser.add_argument("--tokens", type=int, default=8000, help="to send in all")
    parser.add_argument("--recall-tokens", type=int, default=4000)
    parser.add_argument("--database-url", help="a scratch database; default: a new SQLite file")
    run("recall", parser, measure)
