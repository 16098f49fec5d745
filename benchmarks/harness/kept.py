"""Counting how often a request still holds what the model needs for its next reply."""

import json
from collections import defaultdict
from statistics import mean

from benchmarks.harness.corpus import Message, text_of

SHORTEST_LINE = 20


def readable(messages: list[Message]) -> str:
    """Return all that a model would read, with the strings in a call's arguments unescaped."""
    return "\n".join(text for message in messages for text in (text_of(message), *_arguments(message, None)))


def _arguments(message: Message, name: str | None) -> list[str]:
    objects = [json.loads(call["function"]["arguments"] or "{}") for call in message.get("tool_calls") or []]
    return [str(value) for each in objects for key, value in each.items() if name in (None, key)]


class Kept:
    def __init__(self) -> None:
        self._found: dict[str, list[bool]] = defaultdict(list)

    def note(self, history: list[Message], sent: list[Message], reply: Message) -> None:
        """Compare what was sent for a reply with the history that it was made from."""
        shown, found = readable(sent), self._found
        asked = [at for at, message in enumerate(history) if message["role"] == "user"]
        endings = [_said(history[at - 1]) for at in asked if at]
        found["Previous reply"] += [text in shown for text in endings[-1:] if text]
        found["Last five closing replies"] += [text in shown for text in list(filter(None, endings))[-5:]]
        this_turn = map(_said, history[asked[-1] :]) if asked else ()
        found["This turn's words"] += [text in shown for text in this_turn if text]
        for old_text in _arguments(reply, "oldText"):
            whole = readable(history)
            lines = [line.strip() for line in old_text.splitlines() if len(line.strip()) >= SHORTEST_LINE]
            if known := [line for line in lines if line in whole]:
                found["Edits grounded"].append(all(line in shown for line in known))

    def shares(self, *names: str) -> dict[str, float | None]:
        return {name: mean(self._found[name]) if self._found[name] else None for name in names}


def _said(message: Message) -> str:
    return text_of(message).strip() if message["role"] == "assistant" else ""
