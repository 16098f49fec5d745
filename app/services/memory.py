"""The limit on the bytes that all of a process's requests hold at once."""

from app.errors import Busy


class HeldBytes:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.total = 0


class MemoryReservation:
    """The bytes that one request holds. They are released at the end of a `with` block."""

    def __init__(self, held: HeldBytes) -> None:
        self._held = held
        self._size = 0

    def __enter__(self) -> "MemoryReservation":
        return self

    def __exit__(self, *_: object) -> None:
        self._held.total -= self._size

    def require_room(self, size: int) -> None:
        if size and self._held.total + size > self._held.limit:
            raise Busy(
                "The requests under way hold too much memory (CUTLINE_MAX_HELD_BYTES). Try again shortly."
            )

    def add_reply(self, size: int, *, may_refuse: bool) -> None:
        """Count a large REST reply. Such replies always leave a quarter of the limit to chats."""
        # Without this cap, a reply that is larger than the limit could never be sent.
        size = min(size, self._held.limit // 2)
        if may_refuse:
            self.require_room(size + self._held.limit // 4)
        self.add(size)

    def add(self, size: int) -> None:
        self._size += size
        self._held.total += size
