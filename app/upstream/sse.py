"""Server-sent events, split on bytes and passed on exactly as they came."""

import codecs
import re

# Two line endings, each CR LF, LF or CR. A CR after an LF may be half an ending, so the next byte decides.
_END = re.compile(rb"\n\n|\r\r|\n\r\n|\n\r(?=[^\n])")
_LONGEST_END = 3


class EventSplitter:
    """Splits a stream into events. It works on bytes, since text splitters also break at U+2028."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the events that this chunk completes, each with its blank line."""
        pending = self._pending
        if not pending and chunk.endswith(b"\n\n") and b"\r" not in chunk:
            *events, rest = chunk.split(b"\n\n")
            pending += rest
            return [event + b"\n\n" for event in events]
        # An image can make one event of many megabytes, so what has been searched is not searched again.
        searched, events, start = max(len(pending) - _LONGEST_END + 1, 0), [], 0
        pending += chunk
        for stop in [end.end() for end in _END.finditer(pending, searched)]:
            events.append(bytes(pending[start:stop]))
            start = stop
        del pending[:start]
        return events

    def rest(self) -> bytes:
        """Remove and return the buffered bytes that do not yet form a whole event."""
        rest, self._pending = bytes(self._pending), bytearray()
        return rest


def data_of(event: bytes) -> bytes:
    """Return an event's data, which is empty for a comment. A stream may open with a byte order mark."""
    lines = event.removeprefix(codecs.BOM_UTF8).splitlines()
    return b"\n".join([line[5:].strip() for line in lines if line.startswith(b"data:")])
