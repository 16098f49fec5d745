"""Chooses the entries that a digest has room for.

Entries are added in order and evicted in batches. The result therefore depends only on the history, and the
digest's start seldom changes.
"""

from collections import Counter, deque
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from app.core.planning.digest.entries import HEADING_TOKENS, WORTH_A_STUB, Entry, Rank
from app.core.tokens import estimate

# An eviction invalidates the prompt cache from that entry on, so each frees a batch of room. These are the
# shares of the room that stay filled after evicting lower ranks, and after evicting the user's words.
_LEFT_OF_LOWER_RANKS, _LEFT_WHEN_FULL = 0.7, 0.9
_NEWEST_CLOSINGS = 5


class Limits(NamedTuple):
    """The sizes, in estimated tokens, that a selection must stay within."""

    room: float
    capped: Rank = Rank.READ
    cap: float = inf
    """The most that the ranks up to `capped` may take together."""


class Selection:
    """The entries that are kept so far. Adding one may evict others."""

    def __init__(self, limits: Limits, entries: Iterable[Entry] = ()) -> None:
        self._limits, self._room = limits, max(limits.room, 0)
        self._entries: dict[int, Entry] = {}
        self._numbers: list[deque[int]] = [deque() for _ in Rank]
        """For each rank, the keys of its entries, oldest first."""
        self._sizes = [0] * len(Rank)
        self._logged: Counter[int] = Counter()
        """How many entries of the work log each turn has. A turn with any needs a heading."""
        self._count = 0
        for entry in entries:
            self._append(entry)

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    @property
    def size(self) -> int:
        return sum(self._sizes) + HEADING_TOKENS * len(self._logged)

    def add(self, entry: Entry) -> None:
        """Append an entry, and evict a batch of entries if a limit is then exceeded."""
        _, capped, cap = self._limits
        if entry.in_log and entry.stub and entry.tokens > (cap if entry.rank <= capped else self._room) / 2:
            [entry] = _stub_of(entry)
        self._append(entry)
        if (size := sum(self._sizes[: capped + 1])) > cap:
            self._evict_oldest(size - cap / 2, capped)
        self.shrink()

    def shrink(self) -> None:
        """Free a batch of room if the entries do not fit, from the lowest rank up."""
        if self.size <= self._room:
            return
        self._evict_oldest(self.size - self._room * _LEFT_OF_LOWER_RANKS, Rank.CLOSING)
        if self.size > self._room:
            entries, self._entries = _without_longest(self.entries, self._room), {}
            self._sizes, self._numbers = [0] * len(Rank), [deque() for _ in Rank]
            for entry in entries:
                self._append(entry)

    def _append(self, entry: Entry) -> None:
        self._count += 1
        self._entries[self._count] = entry
        self._numbers[entry.rank].append(self._count)
        self._sizes[entry.rank] += entry.tokens
        if entry.in_log:
            self._logged[entry.turn] += 1

    def _evict_oldest(self, tokens: float, highest: Rank) -> None:
        target = self.size - tokens
        for rank in range(highest + 1):
            numbers = self._numbers[rank]
            while len(numbers) > (_NEWEST_CLOSINGS if rank == Rank.CLOSING else 0) and self.size > target:
                entry = self._entries.pop(numbers.popleft())
                self._sizes[rank] -= entry.tokens
                if entry.in_log:
                    self._logged[entry.turn] -= 1
                    if not self._logged[entry.turn]:
                        del self._logged[entry.turn]


def _without_longest(entries: list[Entry], room: float) -> list[Entry]:
    """Free a batch of room among the user's words and the newest closing replies, from the longest."""
    *older, newest = entries
    if newest.tokens > room / 2:
        # A long paste is replaced by its stub first, so that it does not evict other entries.
        entries = [*older, *_stub_of(newest)]
        if sum([entry.tokens for entry in entries]) <= room:
            return entries
    excess = sum([entry.tokens for entry in entries]) - room * _LEFT_WHEN_FULL
    left = [[entry] for entry in entries]
    while excess > 0 and (held := [at for at, each in enumerate(left) if each]):
        for at in sorted(held, key=lambda at: -_weight(left[at][0])):
            if excess <= 0:
                break
            [entry], left[at] = left[at], _stub_of(left[at][0])
            excess -= entry.tokens - sum([each.tokens for each in left[at]])
    return [entry for each in left for entry in each]


def _weight(entry: Entry) -> int:
    """Return the size by which an entry is chosen for eviction, the largest first.

    An entry that is already a stub counts as long, since a short message in full is worth more.
    """
    return entry.tokens if entry.whole or entry.stub else entry.tokens + WORTH_A_STUB


def _stub_of(entry: Entry) -> list[Entry]:
    """Return a list with the entry's stub, or an empty list if it has none."""
    if not entry.stub:
        return []
    return [Entry(entry.position, entry.turn, entry.rank, entry.stub, estimate(entry.stub) + 1)]
