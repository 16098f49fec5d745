"""Presents a stored history as its client now words it.

The transcript keeps the original wording, with its ids and positions, so cuts and pins stay valid. What the
client has since changed, removed or inserted is applied on top of it when it is read.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import xxhash
from msgspec.structs import replace

from app.core.cuts import Summary
from app.core.history.chain import START, Anchor, MessageMeta, Position
from app.core.history.message import Role
from app.core.storage import Postings, Storage
from app.jsontext import Encoded

REMOVED = b""
"""The body of a message that the client no longer sends."""
Reanchored = Mapping[str, Anchor]
"""Maps the id of a stored message to the corresponding message in another history."""


class Sizes(NamedTuple):
    """The three token counts of a `MessageMeta`, or a change in them."""

    tokens: int
    output_tokens: int
    argument_tokens: int


class Wording(NamedTuple):
    """The client's current copy of a stored message."""

    message_id: str
    position: Position
    key: str
    """The copy's digest. For a removed message, the key that recognises it if it reappears elsewhere."""
    growth: Sizes
    """How much larger the copy is than the stored message. It is negative for a smaller copy."""
    body: bytes
    words_differ: bool = False
    """Whether the user's words differ from the stored ones, as when retrieved text has been removed."""


class Insert(NamedTuple):
    """A message, or a made-up turn, that the client has put among the stored ones. It is standing context."""

    before: Position
    bodies: Sequence[Encoded]
    roles: Sequence[Role]
    tokens: int


@dataclass(frozen=True, slots=True)
class Rewording:
    """All that a client has changed, in order of position."""

    wordings: Sequence[Wording] = ()
    inserts: Sequence[Insert] = ()
    dropped: range = range(0)
    """The positions of the old messages that a client leaves out when it sends only its last few."""

    def __bool__(self) -> bool:
        return bool(self.wordings or self.inserts or self.dropped)

    def words_before(self, position: int) -> str:
        """Return a hash of the changes to the user's words before a position, or "" if there are none."""
        keys = [each.key for each in self.wordings if each.words_differ and each.position < position]
        if self.dropped:
            keys.append(f"{self.dropped.start} to {min(self.dropped.stop, position)}")
        return xxhash.xxh3_64_hexdigest("".join(keys).encode()) if keys else ""


AS_STORED = Rewording()


class RewordedStorage:
    """A `Storage` that wraps another, and applies a rewording to the messages that it reads."""

    def __init__(self, stored: Storage, rewording: Rewording, bodies: Sequence[Encoded] | None) -> None:
        self._stored = stored
        self._bodies = bodies
        self._wordings = {wording.position: wording for wording in rewording.wordings}
        self._dropped = rewording.dropped
        self._positions = list(self._wordings)
        self._growth = list(
            accumulate([each.growth for each in rewording.wordings], _sum, initial=Sizes(0, 0, 0))
        )

    def adjusted(self, meta: MessageMeta) -> MessageMeta:
        """Return a stored meta with its sizes and running totals corrected for the rewording."""
        count = bisect_right(self._positions, meta.position)
        follows_dropped = self._dropped and meta.position >= self._dropped.start
        if not count and not follows_dropped:
            return meta
        total, wording = self._growth[count], self._wordings.get(meta.position)
        own = wording.growth if wording else self._growth[0]
        if meta.position in self._dropped:
            own = Sizes(-meta.tokens, -meta.output_tokens, -meta.argument_tokens)
            total = _sum(total, self._lost_through(meta))
        elif follows_dropped:
            total = _sum(total, self._lost_through(self._stored.meta(self._dropped[-1])))
        return replace(
            meta,
            tokens=meta.tokens + own.tokens,
            output_tokens=meta.output_tokens + own.output_tokens,
            argument_tokens=meta.argument_tokens + own.argument_tokens,
            total_tokens=meta.total_tokens + total.tokens,
            total_output_tokens=meta.total_output_tokens + total.output_tokens,
            total_argument_tokens=meta.total_argument_tokens + total.argument_tokens,
        )

    def meta(self, position: int) -> MessageMeta:
        return self.adjusted(self._stored.meta(position))

    def turn_start(self, turn: int) -> Position:
        return self._stored.turn_start(turn)

    def read(self, start: int, stop: int) -> tuple[list[MessageMeta], list[Encoded]]:
        metas, bodies = self._stored.read(start, stop)
        return [self.adjusted(meta) for meta in metas], list(map(self._body, metas, bodies))

    def pick(self, positions: Collection[int]) -> list[tuple[MessageMeta, Encoded]]:
        return [(self.adjusted(meta), self._body(meta, body)) for meta, body in self._stored.pick(positions)]

    def first_wordings(self, start: int, stop: int) -> dict[int, Encoded]:
        """Return, by position, the stored bodies of the replies and results that are reworded in a range."""
        positions = self._positions[bisect_left(self._positions, start) : bisect_left(self._positions, stop)]
        changed = [at for at in positions if self._wordings[at].body and not self._wordings[at].words_differ]
        stored = self._stored.pick(changed) if changed else []
        return {meta.position: body for meta, body in stored if meta.role in ("assistant", "tool")}

    def summaries(self, through: Anchor) -> Iterator[Summary]:
        return self._stored.summaries(through)

    def postings(self, terms: Sequence[str], stop: int, cleared: range) -> dict[str, Postings]:
        return self._stored.postings(terms, stop, cleared)

    def _body(self, meta: MessageMeta, stored: Encoded) -> Encoded:
        if self._bodies is not None:
            return self._bodies[meta.position]
        wording = self._wordings.get(meta.position)
        return wording.body if wording else REMOVED if meta.position in self._dropped else stored

    def _lost_through(self, last: MessageMeta) -> Sizes:
        """Return the change in the running totals from dropping the messages up to and including `last`."""
        before = self._stored.meta(self._dropped.start - 1) if self._dropped.start else START
        return Sizes(
            before.total_tokens - last.total_tokens,
            before.total_output_tokens - last.total_output_tokens,
            before.total_argument_tokens - last.total_argument_tokens,
        )


def _sum(first: Sizes, second: Sizes) -> Sizes:
    return Sizes(first[0] + second[0], first[1] + second[1], first[2] + second[2])
