"""Server-sent events, written and read."""

import json
import re

DONE = b"data: [DONE]\n\n"


def event(data, named=False):
    """Non-ASCII text is written raw, as providers do; only a lone surrogate needs its escape."""
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode(errors="backslashreplace")


def read_events(stream):
    """The JSON payloads of a stream. Lines are split as bytes, since U+2028 is legal inside a string."""
    payloads = []
    for block in re.split(rb"\n\n+", b"\n".join(stream.splitlines())):
        lines = [line[5:].strip() for line in block.split(b"\n") if line.startswith(b"data:")]
        if lines and lines != [b"[DONE]"]:
            payloads.append(json.loads(b"\n".join(lines)))
    return payloads


def deltas(text):
    """Split text as a model would stream it: in at most four pieces."""
    size = max(1, -(-len(text) // 4))
    return [text[start : start + size] for start in range(0, len(text), size)]
