"""The limit on the bytes that all of a process's requests hold at once."""

from app.errors import Busy


class HeldBytes:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.total = 0


class Hold:
    """One request's share, which it gives back at the end of a `with` block."""

    def __init__(self, held: HeldBytes) -> None:
        self._held = held
        self._size = 0

    def __enter__(self) -> "Hold":
        return self

    def __exit__(self, *_: object) -> None:
        self._held.total -= self._size

    def require_room(self, size: int) -> None:
        if size and self._held.total + size > self._held.limit:
            raise Busy(
                "The requests under way hold too much memory (CUTLINE_MAX_HELD_BYTES). Try again shortly."
            )

    def add(self, size: int) -> None:
        self._size += size
        self._held.total += size
