"""Checking that a summarizer's reply is a summary, and not a tool call, a refusal or a truncated text."""

import re

from app import jsontext
from app.core.tokens import estimate
from app.dialects.base import Dialect, Malformed, Reply
from app.services.summaries.jobs import SummaryFailure

LONGEST_REASON = 500

# How models write a call that their server did not parse: tags (Qwen, Hermes, Claude, Llama), special tokens
# (Mistral, Llama, Kimi, DeepSeek, gpt-oss), the transcript's own form, a fence (Gemma) and bare JSON.
_CALL = re.compile(
    r"<(\w+:)?(tool[_-]?(calls?|use|code)|function(_calls?)?|invoke)[\s=>]"
    r"|<[|｜][^>\n]*(tool|python_tag|DSML)|\[TOOL_(CALLS|REQUEST)\]|\bto=functions\."
    r"|^\[call \S+\]|^```tool"
    r"""|^(```\w*\s*)?[\[{][^\w]*(name|tool|function|tool_calls?|type)"\s*:(?=.*"(arguments|parameters|input)"\s*:)""",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
# Matches the text before a real call, which is at most one short line of prose. A call that comes after more
# than that, or in a list, is one that the summary quotes.
_LEAD_IN = re.compile(r"\s*(?![-*#>]|\d+\.)[^\n`]{0,200}\s*")


def summary_in(dialect: Dialect, reply: Reply, most_tokens: float) -> str | SummaryFailure:
    try:
        parsed = [dialect.parse(message) for message in reply.messages]
    except Malformed:
        return SummaryFailure("The summarizer's reply is malformed.")
    text = "\n".join([message.text for message in parsed])
    # Some chat templates put `<think>` in the prompt, so the reply holds only the closing tag.
    text = (text if "<think>" in text else text.split("</think>", 1)[-1]).strip()
    # Some servers add a call with no name to every reply, so only a named call counts.
    if any(part.kind == "call" and part.name for message in parsed for part in message.parts) or is_call(
        text
    ):
        return SummaryFailure("The summarizer called a tool.")
    if any(_refuses(message) for message in reply.messages):
        return SummaryFailure(f"The summarizer refused: {text[:LONGEST_REASON]}")
    if reply.cut_off:
        return SummaryFailure("The summarizer's reply was cut off.")
    if not text:
        return SummaryFailure("The summarizer's reply was empty, or only reasoning.")
    if (tokens := estimate(text)) > most_tokens:
        return SummaryFailure(
            f"The summary is too long: about {tokens} tokens, where {int(most_tokens)} are allowed."
        )
    return text


def is_call(text: str) -> bool:
    """Tell whether a text is a tool call that the model wrote out and its server did not parse."""
    call = _CALL.search(text)
    return bool(call and _LEAD_IN.fullmatch(re.sub(r"```\w*\s*\Z", "", text[: call.start()])))


def ran_out_thinking(reply: Reply) -> bool:
    """Tell whether a Messages reply was cut off after spending some of its token limit on thinking."""
    blocks = [block for message in reply.messages for block in jsontext.objects_in(message.get("content"))]
    return reply.cut_off and any(block.get("type") in ("thinking", "redacted_thinking") for block in blocks)


def _refuses(message: jsontext.Json) -> bool:
    return any(holder.get("refusal") for holder in (message, *jsontext.objects_in(message.get("content"))))
