"""Sets cache marks. Anthropic writes a cache entry only at a mark, and takes at most four in a request."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from app import jsontext
from app.jsontext import Encoded, Json

_MOST_MARKS = 4
_KEY = "cache_control"
# This matches only a real JSON key, since inside a string the quotes would be escaped.
_MARK = re.compile(rb'"cache_control"\s*:\s*(\{[^{}]*\})')
_UNMARKABLE = ("thinking", "redacted_thinking", "fallback", "mcp_tool_listing")


class MarkPlace(NamedTuple):
    """A place for a cache mark: the index of a sent message, and of a block in it (-1 for the last)."""

    message: int
    block: int = -1


def marks_in(values: Iterable[Encoded]) -> list[bytes]:
    """Return the encoded value of every cache mark in some JSON values."""
    return [mark for value in values for mark in _MARK.findall(bytes(value))]


def with_marks(
    bodies: Sequence[Encoded], places: Iterable[MarkPlace], leading: int, automatic: Encoded | None
) -> list[Encoded]:
    """Mark as many of the places as the limit allows, if the client uses marks at all.

    `leading` counts the marks on the tools and instructions, and `automatic` is the request's own
    `cache_control`, which marks the last block. If no mark is free, the client's oldest marks on messages are
    removed to make room for one.
    """
    marked, client_marks = (
        list(bodies),
        {at: found for at, body in enumerate(bodies) if (found := marks_in([body]))},
    )
    closing = [bytes(automatic)] if automatic and jsontext.loads_object(automatic) else []
    free = _MOST_MARKS - leading - len(closing) - sum(map(len, client_marks.values()))
    if free == _MOST_MARKS:
        return marked
    wanted = [place for place in dict.fromkeys(places) if place.message not in client_marks]
    while free < bool(wanted) and len(client_marks) + len(closing) > 1:
        oldest = min(client_marks)
        free += len(client_marks.pop(oldest))
        marked[oldest] = jsontext.dumps(_unmarked(jsontext.loads(marked[oldest])))
    for place in wanted[: max(free, 0)]:
        for at in range(place.message, -1, -1):
            # A one-hour mark may not follow a shorter one, so each new mark copies the client's next mark.
            later = [found[0] for index, found in client_marks.items() if index > at] + closing
            mark = jsontext.loads(later[0]) if later else {"type": "ephemeral"}
            block = place.block if at == place.message else -1
            if message := _marked(jsontext.loads(marked[at]), block, mark):
                marked[at] = jsontext.dumps(message)
                break
    return marked


def _marked(message: Json, index: int, mark: Json) -> Json | None:
    """Mark a block, or the nearest before it that may be marked. None if the message has none."""
    content = message.get("content") or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
    # A message that Anthropic clears later takes no mark.
    if not blocks or message.get("clear_at") not in (None, "never"):
        return None
    for at in range(index % len(blocks), -1, -1):
        if blocks[at].get("type") not in _UNMARKABLE and blocks[at].get("text") != "":
            blocks[at] = {**blocks[at], _KEY: blocks[at].get(_KEY) or mark}
            return {**message, "content": blocks}
    return None


def _unmarked(holder: Json) -> Json:
    bare: dict[str, Any] = {key: value for key, value in holder.items() if key != _KEY}
    if isinstance(bare.get("content"), list):
        bare["content"] = [
            _unmarked(block) if isinstance(block, dict) else block for block in bare["content"]
        ]
    return bare
