"""Building the summarizer's prompts: a transcript, split into parts that fit its window."""

import re
from collections import deque

from app.core.history.chain import MessageMeta
from app.core.history.message import ParsedMessage
from app.core.planning.summaries import SummaryTask
from app.core.policy import SUMMARY_PROMPT
from app.core.quoting import quoted
from app.core.tokens import characters_within, estimate
from app.dialects import DIALECTS

_LONGEST_NAME = 80

Labelled = tuple[str, str]
"""A message's label and its text."""


def passages_of(task: SummaryTask) -> deque[Labelled]:
    read = DIALECTS[task.api].parse_encoded
    parsed = ((meta, read(body)) for meta, body in task.messages)
    return deque((_label(meta, message), text) for meta, message in parsed if (text := message.transcript))


def _label(meta: MessageMeta, message: ParsedMessage) -> str:
    """Return a message's turn and role, with the name that tells the speakers of a group chat apart."""
    name = message.json.get("name") if message.json.get("role") else None
    # A name is the client's text, and must not end the label or start another.
    words = re.sub(r"[\s\[\]<>＜]+", " ", name[:_LONGEST_NAME]).strip() if isinstance(name, str) else ""
    return f"[turn {meta.turn}, {meta.role}{words and f' named {words}'}]"


def take(passages: deque[Labelled], room: int) -> list[Labelled]:
    """Remove and return as many leading passages as fit in `room` tokens.

    If the first is too large by itself, it is split, at white space if possible, and its rest stays in the
    queue.
    """
    part: list[Labelled] = []
    while passages:
        label, text = passages[0]
        size = estimate(label) + estimate(text) + 2
        if size > room and part:
            break
        passages.popleft()
        if size > room:
            end = characters_within(text, room)
            while estimate(text[:end]) > room:
                end = int(0.9 * end)
            end = max(text.rfind("\n", end // 2, end), text.rfind(" ", end // 2, end), 0) or end
            passages.appendleft((label, text[end:]))
            return [(label, text[:end])]
        part.append((label, text))
        room -= size
    return part


def prompt_for(task: SummaryTask, tokens: int, previous: str | None, part: list[Labelled]) -> str:
    transcript = "\n\n".join([f"{label}\n{quoted(text)}" for label, text in part])
    sections = [
        task.policy.summary_prompt or SUMMARY_PROMPT,
        previous and f"<previous_summary>\n{quoted(previous)}\n</previous_summary>",
        f"<transcript>\n{transcript}\n</transcript>",
        task.focus and f"Above all, hold on to this: {quoted(task.focus)}",
        f"Now write the summary, in at most {max(int(0.6 * tokens), 1)} words.",
    ]
    return "\n\n".join(filter(None, sections))
