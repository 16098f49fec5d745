"""Giving ids to a whole history. Clients resend it with every request, so its runs are remembered."""

import secrets
import threading
from collections.abc import Sequence
from itertools import pairwise

import xxhash
from cachetools import LRUCache

from app.core.history.chain import START, MessageMeta, chain
from app.dialects.base import Dialect
from app.dialects.requests import parse_messages
from app.jsontext import Encoded

_LONG_RUN, _SHORT_RUN = 32, 2
_runs: LRUCache[tuple[bytes, int], list[MessageMeta]] = LRUCache(
    maxsize=100_000, getsizeof=lambda metas: len(metas) + 2
)
_runs_lock = threading.Lock()
_SEED = secrets.randbits(64)


class Chainer:
    """Chains a history a run at a time, and parses only the runs that no recent request began with."""

    def __init__(self, dialect: Dialect, bodies: Sequence[Encoded], first_index: int) -> None:
        self._dialect = dialect
        self._bodies = bodies
        self._first_index = first_index
        self._prefix = xxhash.xxh3_128(dialect.api.encode(), seed=_SEED)
        self.metas: list[MessageMeta] = []

    def runs(self) -> list[tuple[int, int]]:
        """Divide the history into long runs, then short ones at the end, where it grows."""
        length = len(self._bodies)
        whole = length - length % _LONG_RUN
        return list(pairwise([*range(0, whole, _LONG_RUN), *range(whole, length, _SHORT_RUN), length]))

    def add(self, run: tuple[int, int]) -> None:
        """Chain the next run. Nothing changes unless it ends, so it can be run again."""
        start, stop = run
        bodies, prefix = self._bodies[start:stop], self._prefix.copy()
        for body in bodies:
            prefix.update(body)
        key = (prefix.digest(), start)
        with _runs_lock:
            known = _runs.get(key)
        if known is None:
            last = self.metas[-1] if self.metas else START
            known = chain(last, parse_messages(self._dialect, bodies, self._first_index + start))
            with _runs_lock:
                _runs[key] = known
        self._prefix = prefix
        self.metas += known
