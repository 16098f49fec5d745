"""The digest as it is sent."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from app.core.planning.digest.entries import Entry
from app.core.planning.digest.selection import Limits, Selection
from app.core.tokens import MESSAGE_TOKENS, estimate
from app.lazy import cached_property

FRAME_TOKENS = 110
"""The room for a section's opening and closing, and for the reply that may have to follow it."""
_REPLY_TOKENS = 8


@dataclass(frozen=True)
class Section:
    """One tagged message of the digest, for the hidden turns or the hidden steps of the first sent turn."""

    opening: str
    entries: Sequence[Entry]
    closing: str
    derived: dict[object, Any] = field(default_factory=dict, compare=False, init=False)
    """A cache of values computed from this section, which every request needs until the next cut."""

    @cached_property
    def blocks(self) -> list[str]:
        """The text in pieces. A later cut only inserts more before the closing, unless it evicts entries."""
        blocks, logged_turn = [self.opening], None
        for entry in self.entries:
            if not entry.in_log:
                start = "\n\n"
            else:
                start = "\n" if entry.turn == logged_turn else f"\n\n[turn {entry.turn}, steps]\n"
            blocks.append(start + entry.text)
            logged_turn = entry.turn if entry.in_log else None
        return [*blocks, self.closing]

    @cached_property
    def text(self) -> str:
        return "".join(self.blocks)

    @cached_property
    def tokens(self) -> int:
        return MESSAGE_TOKENS + estimate(self.text) + _REPLY_TOKENS

    @cached_property
    def quoted(self) -> frozenset[int]:
        """The positions of the user's messages and the closing replies that it holds in full."""
        return frozenset(entry.position for entry in self.entries if entry.whole and not entry.in_log)

    def without(self, turns: Collection[int], positions: Collection[int]) -> "Section":
        """Leave out the entries of some turns, and the words of some messages."""
        if not turns and not positions:
            return self
        key = frozenset(turns), frozenset(positions)
        known: tuple[object, Section] | None = self.derived.get("without")
        if not known or known[0] != key:
            entries = [
                entry
                for entry in self.entries
                if entry.turn not in key[0] and not (entry.whole and entry.position in key[1])
            ]
            known = self.derived["without"] = key, replace(self, entries=entries)
        return known[1]


class Digest(NamedTuple):
    """What is sent in place of the hidden turns, and of the hidden steps. Either may be missing."""

    turns: Section | None = None
    steps: Section | None = None

    @property
    def sections(self) -> list[Section]:
        return [section for section in self if section]

    @property
    def tokens(self) -> int:
        return sum([section.tokens for section in self.sections])

    @property
    def entries(self) -> list[Entry]:
        return [entry for section in self.sections for entry in section.entries]

    def quotes(self, position: int) -> bool:
        """Tell whether it holds a user's message or a closing reply in full."""
        return any(position in section.quoted for section in self.sections)

    def without(self, turns: Collection[int], positions: Collection[int]) -> "Digest":
        """Leave out what is sent anyway: the entries of some turns, and the words of some messages."""
        sections = [section and section.without(turns, positions) for section in self]
        return Digest(*(section if section and section.entries else None for section in sections))

    def within(self, tokens: int) -> "Digest":
        """Evict entries, by their ranks, until it is no larger than this."""
        if self.tokens <= tokens:
            return self
        selection = Selection(Limits(tokens - FRAME_TOKENS * len(self.sections)), self.entries)
        selection.shrink()
        split = self.steps.entries[0].turn if self.steps else None
        entries = [[entry for entry in selection.entries if (entry.turn == split) == late] for late in (0, 1)]
        pairs = zip(self, entries, strict=True)
        return Digest(
            *(replace(section, entries=left) if section and left else None for section, left in pairs)
        )
