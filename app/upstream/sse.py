"""Server-sent events, split on bytes and passed on exactly as they came."""

import re

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r|\n\r\n")
_LONGEST_END = 4


class EventSplitter:
    """Works on bytes because text splitters also break at U+2028, which is legal inside JSON strings."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that this chunk completes, each with its blank line."""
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
        """Take what no blank line has followed."""
        rest, self._pending = bytes(self._pending), bytearray()
        return rest


def data_of(event: bytes) -> bytes:
    """Empty for a comment."""
    return b"\n".join([line[5:].strip() for line in event.splitlines() if line.startswith(b"data:")])
