"""The protocols through which the core reads stored messages and caches its results."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from app.core.cuts import Summary
from app.core.history.chain import Anchor, MessageMeta, Position
from app.jsontext import Encoded

_Key = TypeVar("_Key", contravariant=True)
_Value = TypeVar("_Value")


class Cache(Protocol[_Key, _Value]):
    """A mapping that may drop any entry at any time. A dict is one."""

    def get(self, key: _Key, /) -> _Value | None: ...

    def __setitem__(self, key: _Key, value: _Value, /) -> None: ...


class Postings(NamedTuple):
    """The messages that hold a term."""

    sizes: dict[int, int]
    """Each message's size in tokens, by position. For a common term, this is only a sample."""
    total: int


class Storage(Protocol):
    """A stored conversation, which is read on demand. Positions are those of its main branch."""

    def meta(self, position: int) -> MessageMeta: ...

    def turn_start(self, turn: int) -> Position: ...

    def read(self, start: int, stop: int) -> tuple[list[MessageMeta], list[Encoded]]: ...

    def pick(self, positions: Collection[int]) -> list[tuple[MessageMeta, Encoded]]: ...

    def summaries(self, through: Anchor) -> Iterator[Summary]:
        """Yield the summaries, on any branch, that end at or before the anchor's position.

        Those that reach furthest come first, and among those the newest.
        """

    def postings(self, terms: Sequence[str], stop: int, cleared: range) -> dict[str, Postings]:
        """Find, for each term, the messages that hold it, before `stop` and in no cleared turn."""
