"""Server-sent events, split on bytes and passed on exactly as they came."""

import re

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r|\n\r\n")


class EventSplitter:
    """Works on bytes because text splitters also break at U+2028, which is legal inside JSON strings."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that this chunk completes, each with its blank line."""
        pending, events, start = self._pending + chunk, [], 0
        if b"\r" not in pending:
            *events, self._pending = pending.split(b"\n\n")
            return [event + b"\n\n" for event in events]
        for end in _END.finditer(pending):
            events.append(pending[start : end.end()])
            start = end.end()
        self._pending = pending[start:]
        return events

    def rest(self) -> bytes:
        """A last event that no blank line followed."""
        return self._pending


def data_of(event: bytes) -> bytes:
    """Empty for a comment."""
    lines = [line[5:].strip() for line in event.splitlines() if line.startswith(b"data:")]
    return b"\n".join(lines)
