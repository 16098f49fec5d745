"""The caches that a process keeps between requests. A miss costs time, or at most one retry upstream."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from app.core.history.alignment import RenamedCache
from app.core.planning.digest.text import Section
from app.dialects.base import parse_cached
from app.dialects.chaining import Batch

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_USUAL_CHAINED_MESSAGES = 100_000


class LockedCache(Generic[K, V]):
    """A thread-safe cache. When its size passes `room`, it evicts the least recently used entries."""

    def __init__(
        self, room: int, size_of: Callable[[V], int] = lambda _: 1, seconds: float = math.inf
    ) -> None:
        self.room = room
        self._size_of = size_of
        self._seconds = seconds
        self._entries: OrderedDict[K, tuple[V, float]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: K, /) -> V | None:
        with self._lock:
            if not (entry := self._entries.get(key)) or entry[1] < time.monotonic():
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def __setitem__(self, key: K, value: V, /) -> None:
        with self._lock:
            self._remove(key)
            if (size := self._size_of(value)) <= self.room:
                self._entries[key] = value, time.monotonic() + self._seconds
                self._size += size
            while self._size > self.room:
                self._remove(next(iter(self._entries)))

    def evict(self, is_stale: Callable[[K], bool]) -> None:
        with self._lock:
            for key in [*filter(is_stale, self._entries)]:
                self._remove(key)

    def _remove(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            self._size -= self._size_of(entry[0])


def digest_cache() -> LockedCache[tuple[Hashable, ...], Section]:
    return LockedCache(2_000_000, lambda section: section.tokens + 1)


class Caches:
    def __init__(self) -> None:
        self.digests = digest_cache()
        self.chained = LockedCache[Hashable, Batch](
            _USUAL_CHAINED_MESSAGES, lambda batch: len(batch.facts) + 2
        )
        self.main_ids = LockedCache[tuple[int, int], list[str]](200_000, lambda ids: len(ids) + 1)
        self.renamed: RenamedCache = LockedCache(100_000)
        self.openings = LockedCache[tuple[str, ...], tuple[str, str]](10_000, seconds=60)
        """The id and the instructions' hash of each chat that has just begun, by owner and first message."""
        # These hold the models that refused something which Cutline added to a request. Cutline then stops
        # adding it for an hour.
        self.refusing_usage = LockedCache[str, bool](1024, seconds=3600)
        self.refusing_breakpoints = LockedCache[str, bool](1024, seconds=3600)
        self.binding_thinking = LockedCache[str, bool](1024, seconds=3600)
        """Whether a model checks what precedes a thinking block, for the models whose errors have shown it.
        """

    def make_room_for(self, messages: int) -> None:
        """Enlarge `chained` for a long history, which would otherwise evict its own start on each request."""
        self.chained.room = max(self.chained.room, _USUAL_CHAINED_MESSAGES + 2 * messages)

    def forget(self, workspace: str, conversation_id: str) -> None:
        """Evict a conversation's text, after a delete or a redaction. The other caches hold none."""
        self.digests.evict(lambda key: key[0] == (workspace, conversation_id))
        parse_cached.cache_clear()
