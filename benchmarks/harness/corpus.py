"""Reads a JSONL corpus: one `{id, messages, tools?, qa?}` to a line, in Chat Completions form."""

from pathlib import Path
from typing import Any

import msgspec

Message = dict[str, Any]


class Question(msgspec.Struct):
    question: str
    # Indexes into the conversation's messages.
    evidence: list[int] = []


class Conversation(msgspec.Struct):
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None
    qa: list[Question] = []


def read_corpus(path: Path) -> list[Conversation]:
    return msgspec.json.Decoder(Conversation).decode_lines(path.read_bytes())


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
