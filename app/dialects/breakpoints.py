"""Sets OpenAI's cache breakpoints. From GPT-5.6, a prompt is cached only up to a point that had one.

OpenAI sets one near the newest message by itself. Of the breakpoints in a request, it writes cache entries
for the last three, and looks for a cache hit at the last 80.
"""

import re
from collections.abc import Iterable, Sequence

from app import jsontext
from app.dialects.base import Dialect, member
from app.dialects.messages.marks import MarkPlace
from app.dialects.requests import RequestBody
from app.jsontext import Encoded, Json

KEY = "prompt_cache_breakpoint"

_VERSION = re.compile(r"(?<![a-z0-9])gpt-(\d)(?:\.(\d+))?(?!\d)")
_FIRST_VERSION = (5, 6)
_PARTS = ("text", "image_url", "input_audio", "file", "input_text", "input_image", "input_file")
_OUTPUT_ITEMS = ("function_call_output", "custom_tool_call_output")
_MOST_PAGES = 40


def are_taken(request: RequestBody) -> bool:
    """Tell whether a request's model takes breakpoints, and its client has not turned the cache off."""
    options = jsontext.as_object(member(request.fields, "prompt_cache_options"))
    if options.get("mode") == "explicit":
        return any(KEY.encode() in bytes(each) for each in (*request.instructions.messages, *request.bodies))
    version = _VERSION.search(request.model)
    return bool(options or (version and (int(version[1]), int(version[2] or 0)) >= _FIRST_VERSION))


def with_breakpoints(
    dialect: Dialect, bodies: Sequence[Encoded], places: Iterable[MarkPlace]
) -> list[Encoded]:
    """Set a breakpoint at each place, or at the nearest message before it that takes one."""
    marked = list(bodies)
    for place in dict.fromkeys(places):
        for at in range(place.message, -1, -1):
            # OpenAI looks for a hit only at breakpoints, so the digest's earlier pages are marked again too.
            is_page = place.block >= 0 and at == place.message
            chosen = (
                slice(max(place.block + 1 - _MOST_PAGES, 0), place.block + 1) if is_page else slice(-1, None)
            )
            if message := _marked(dialect, jsontext.loads(marked[at]), chosen):
                marked[at] = jsontext.dumps(message)
                break
    return marked


def _marked(dialect: Dialect, message: Json, chosen: slice) -> Json | None:
    """Set breakpoints on the chosen parts of a message.

    Return None if those parts cannot take one, which is true of everything that the model wrote.
    """
    key = "output" if message.get("type") in _OUTPUT_ITEMS else "content"
    is_input = key == "output" or message.get("role") in ("user", "tool", "system", "developer")
    if not is_input or not (content := message.get(key)):
        return None
    parts = [dialect.text_part(content)] if isinstance(content, str) else jsontext.objects_in(content)
    if not parts or any(part.get("type") not in _PARTS for part in parts[chosen]):
        return None
    parts[chosen] = [{**part, KEY: part.get(KEY) or {"mode": "explicit"}} for part in parts[chosen]]
    return {**message, key: parts}
