"""Giving ids to a whole history. Clients resend it with every request, so its runs are remembered."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import xxhash

from app.core.history.chain import START, Facts, MessageMeta, chain, facts_of
from app.dialects.base import Dialect
from app.dialects.requests import SEED, parse_messages
from app.jsontext import Encoded

_LONG_RUN = 32
_USUAL_ROOM = 100_000

Span = tuple[int, int]
_Key = tuple[str, Span, bytes]


class _Run(NamedTuple):
    """Some messages in a row. Their facts hold anywhere, and their metas only after the same parent."""

    facts: list[Facts]
    parent: MessageMeta
    metas: list[MessageMeta]


class _RecentRuns:
    """Runs by a digest of their bytes. The room grows with the longest history, which would evict itself."""

    def __init__(self) -> None:
        self._runs: OrderedDict[_Key, _Run] = OrderedDict()
        self._messages = self._longest = 0
        self._lock = threading.Lock()

    def get(self, key: _Key) -> _Run | None:
        with self._lock:
            if run := self._runs.get(key):
                self._runs.move_to_end(key)
            return run

    def put(self, key: _Key, run: _Run) -> None:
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

    def runs_left(self) -> list[Span]:
        """Chain the runs at the start that are remembered, and give the others.

        Runs are long, but for the last few messages, where the history grows.
        """
        length = len(self._bodies)
        whole = length - length % _LONG_RUN
        spans, parent = list(pairwise([*range(0, whole, _LONG_RUN), *range(whole, length + 1)])), START
        for number, span in enumerate(spans):
            run = _recent.get(self._key(span))
            if not run or (run.parent is not parent and run.parent != parent):
                return spans[number:]
            self.facts += run.facts
            self.metas += run.metas
            parent = run.metas[-1]
        return []

    def add(self, span: Span) -> None:
        """Chain the next run. Nothing changes unless it ends, so it can be run again."""
        key, parent = self._key(span), self.metas[-1] if self.metas else START
        run = _recent.get(key)
        if not run or run.parent != parent:
            facts = run.facts if run else self._facts(*span)
            _recent.put(key, run := _Run(facts, parent, chain(parent, facts)))
        self.facts += run.facts
        self.metas += run.metas

    def _facts(self, start: int, stop: int) -> list[Facts]:
        """Parse some messages, but for those at the start that earlier requests brought one by one."""
        facts: list[Facts] = []
        while start < stop - 1 and (single := _recent.get(self._key((start, start + 1)))):
            facts += single.facts
            start += 1
        parsed = parse_messages(self._dialect, self._bodies[start:stop], self._first_index + start)
        return facts + [facts_of(message) for message in parsed]

    def _key(self, span: Span) -> _Key:
        start, stop = span
        return self._dialect.api, span, xxhash.xxh3_128_digest(b",".join(self._bodies[start:stop]), SEED)
