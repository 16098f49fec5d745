"""Giving ids to a whole history. Clients resend it with every request, so its runs are remembered."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import xxhash

from app.core.history.chain import START, Facts, MessageMeta, chain, facts_of
from app.dialects.base import Dialect
from app.dialects.requests import parse_messages
from app.jsontext import Encoded

_LONG_RUN, _SHORT_RUN = 32, 2
_USUAL_ROOM = 60_000
_SEED = secrets.randbits(64)


class _Run(NamedTuple):
    """Some messages in a row. Their facts hold anywhere, and their metas only after the same parent."""

    facts: list[Facts]
    parent: MessageMeta
    metas: list[MessageMeta]


class _RecentRuns:
    """Runs by a digest of their bytes. The room grows with the longest history, which would evict itself."""

    def __init__(self) -> None:
        self._runs: OrderedDict[bytes, _Run] = OrderedDict()
        self._messages = self._longest = 0
        self._lock = threading.Lock()

    def get(self, key: bytes) -> _Run | None:
        with self._lock:
            if run := self._runs.get(key):
                self._runs.move_to_end(key)
            return run

    def put(self, key: bytes, run: _Run) -> None:
        with self._lock:
            self._messages += 0 if key in self._runs else len(run.facts) + 2
            self._runs[key], self._longest = run, max(self._longest, run.metas[-1].position)
            while self._messages > _USUAL_ROOM + 2 * self._longest:
                self._messages -= len(self._runs.popitem(last=False)[1].facts) + 2


_recent = _RecentRuns()


class Chainer:
    """Chains a history a run at a time, and parses only the runs that no recent request held."""

    def __init__(self, dialect: Dialect, bodies: Sequence[Encoded], first_index: int) -> None:
        self._dialect = dialect
        self._bodies = bodies
        self._first_index = first_index
        self.facts: list[Facts] = []
        self.metas: list[MessageMeta] = []

    def runs(self) -> list[tuple[int, int]]:
        """Divide the history into long runs, then short ones at the end, where it grows."""
        length = len(self._bodies)
        whole = length - length % _LONG_RUN
        return list(pairwise([*range(0, whole, _LONG_RUN), *range(whole, length, _SHORT_RUN), length]))

    def add(self, span: tuple[int, int]) -> None:
        """Chain the next run. Nothing changes unless it ends, so it can be run again."""
        start, stop = span
        bodies, digest = (
            self._bodies[start:stop],
            xxhash.xxh3_128(b"%b %d" % (self._dialect.api.encode(), start), _SEED),
        )
        for body in bodies:
            digest.update(body)
        key, parent = digest.digest(), self.metas[-1] if self.metas else START
        run = _recent.get(key)
        if not run or (run.parent is not parent and run.parent != parent):
            parsed = () if run else parse_messages(self._dialect, bodies, self._first_index + start)
            facts = run.facts if run else [facts_of(message) for message in parsed]
            _recent.put(key, run := _Run(facts, parent, chain(parent, facts)))
        self.facts += run.facts
        self.metas += run.metas
