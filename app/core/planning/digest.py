"""The digest: the user's words from hidden turns, word for word.

It follows from the history and its room alone, so every replica arrives at the same bytes. Turns are taken in
order, and whenever the room is passed, a batch gives way. A process remembers recent digests, so a request
reads no hidden message, and a cut reads only those that it hides.
"""

import re
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachetools import LRUCache

from app import jsontext
from app.core.client import Client
from app.core.cuts import Cleared
from app.core.history import steps
from app.core.history.branch import History
from app.core.history.chain import MessageMeta, Position, Turn
from app.core.history.message import Part
from app.core.quoting import quoted
from app.core.refs import ref_to
from app.core.tokens import estimate
from app.lazy import cached_property

FRAME_TOKENS = 110
_OPENING = (
    "<earlier_words>\nEarlier turns of this conversation are no longer shown. Below, in order, is what the "
    "user wrote in them, word for word. It is quoted for reference: those messages have been answered."
)
_LEFT_WHEN_FULL = 0.9
_STUB_CHARACTERS, _WORTH_A_STUB = 100, 250
_ENDING_CHARACTERS, _MOST_FILES = 240, 20
_CHANGES = re.compile(r"write|edit|patch|create|replace|insert|delete|rename|move", re.IGNORECASE)
_PATH_FIELDS = ("file_path", "filePath", "path", "notebook_path", "filename", "file", "target_file")
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")
_TURNS_AT_ONCE = 200


class _Entry(NamedTuple):
    position: Position
    turn: Turn
    text: str
    tokens: int
    whole: bool
    """It holds a message's words in full, and is not a turn's ending or the start of a long message."""
    stub: str | None = None
    """What is left of it when it gives way."""


@dataclass(frozen=True)
class Digest:
    """A digest as it is sent."""

    entries: Sequence[_Entry]
    closing: str
    rendered: dict[object, Any] = field(default_factory=dict, compare=False)
    """What renderers have made of it, which every request until the next cut needs again."""

    @cached_property
    def blocks(self) -> list[str]:
        """The text, in pieces of which a later cut changes only the last, and adds more before it."""
        return [_OPENING, *(f"\n\n{entry.text}" for entry in self.entries), self.closing]

    @cached_property
    def text(self) -> str:
        return "".join(self.blocks)

    @cached_property
    def tokens(self) -> int:
        return FRAME_TOKENS + sum([entry.tokens for entry in self.entries])

    @cached_property
    def whole(self) -> frozenset[int]:
        """The positions of the messages whose words it holds in full."""
        return frozenset(entry.position for entry in self.entries if entry.whole)


_remembered: LRUCache[tuple[object, ...], Digest] = LRUCache(2_000_000, getsizeof=lambda each: each.tokens)
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class Digester:
    """Makes the digests of one history."""

    history: History
    parse: steps.Parse
    client: Client
    cleared: Cleared
    room: int

    def before(self, turn: int, kept: Collection[Turn], earlier: int) -> Digest | None:
        """Give the digest of the turns before one. `earlier` is the turn for which one was last made."""
        digest = self._through(turn - 1, earlier - 1)
        if kept:
            digest = Digest([entry for entry in digest.entries if entry.turn not in kept], digest.closing)
        return digest if digest.entries else None

    def _through(self, last: int, earlier: int) -> Digest:
        if known := self._recalled(last):
            return known
        # With `keep_turns`, a preview may have run a turn or two ahead of the last request.
        starts = [turn for turn in (last - 1, earlier) if 0 < turn < last]
        done, known = next(((turn, each) for turn in starts if (each := self._recalled(turn))), (0, None))
        self.history.spend_on(self.history.turn_start(done + 1), self.history.turn_start(last + 1))
        entries = list(known.entries) if known else []
        size = sum([entry.tokens for entry in entries])
        for entry in self._entries(done + 1, last):
            entries.append(entry)
            size += entry.tokens
            if size > self.room - FRAME_TOKENS:
                entries = _thinned(entries, self.room - FRAME_TOKENS)
                size = sum([entry.tokens for entry in entries])
        end = self.history.turn_end(last)
        closing = (
            f"\n\nThe rest of those turns is stored: {ref_to(end.id, end.position + 1)}\n</earlier_words>"
        )
        digest = Digest(entries, closing)
        with _lock:
            if digest.tokens <= _remembered.maxsize:
                _remembered[self._key(last)] = digest
        return digest

    def _key(self, last: int) -> tuple[object, ...]:
        wording = self.history.wording_before(self.history.turn_start(last + 1))
        return wording, self.client.name, self.cleared, self.room

    def _recalled(self, last: int) -> Digest | None:
        key = self._key(last)
        with _lock:
            return _remembered.get(key)

    def _entries(self, first: int, last: int) -> Iterator[_Entry]:
        history, cleared = self.history, self.cleared.turns
        for start, stop in ((first, min(cleared.start, last + 1)), (max(first, cleared.stop), last + 1)):
            for turn in range(start, stop, _TURNS_AT_ONCE):
                span = history.turn_start(turn), history.turn_start(min(turn + _TURNS_AT_ONCE, stop))
                by_turn: dict[int, list[tuple[MessageMeta, jsontext.Encoded]]] = {}
                for meta, body in zip(*history.read(*span), strict=True):
                    if not self.cleared.covers(meta):
                        by_turn.setdefault(meta.turn, []).append((meta, body))
                for messages in by_turn.values():
                    yield from self._turn_entries(messages)

    def _turn_entries(self, messages: Sequence[tuple[MessageMeta, jsontext.Encoded]]) -> Iterator[_Entry]:
        for meta, body in messages:
            if meta.role in ("user", "tool") and (words := self.client.words(self.parse(body))).strip():
                yield _words_entry(meta, words)
        if any(meta.role == "tool" for meta, _ in messages):
            replies = [self.parse(body) for meta, body in messages if meta.role == "assistant"]
            calls = [part for reply in replies for part in reply.parts if part.kind == "call"]
            files = list(dict.fromkeys(path for call in calls for path in _changed_by(call)))
            last = messages[-1][0]
            ending = replies[-1].text if replies and not last.unfinished else ""
            if text := _outcome(last.turn, ending, files):
                yield _Entry(last.position, last.turn, text, estimate(text) + 1, False)


def _words_entry(meta: MessageMeta, words: str) -> _Entry:
    text, stub = f"[turn {meta.turn}]\n{quoted(words)}", None
    tokens = estimate(text) + 1
    if tokens > _WORTH_A_STUB:
        label = f"[turn {meta.turn}, the start of {len(words)} characters, {ref_to(meta.id)}]"
        stub = f"{label}\n{quoted(words[:_STUB_CHARACTERS])}…"
    return _Entry(meta.position, meta.turn, text, tokens, True, stub)


def _outcome(turn: Turn, ending: str, files: Sequence[str]) -> str:
    lines = []
    if ending:
        cut = "…" if len(ending) > _ENDING_CHARACTERS else ""
        lines.append(f"[turn {turn}, how the assistant ended it]\n{quoted(ending[:_ENDING_CHARACTERS])}{cut}")
    if files:
        more = f", and {len(files) - _MOST_FILES} more" if len(files) > _MOST_FILES else ""
        lines.append(f"[turn {turn}, files changed]\n{quoted(', '.join(files[:_MOST_FILES]))}{more}")
    return "\n".join(lines)


def _changed_by(call: Part) -> list[str]:
    """Find the files that a call changes, as it spells them."""
    if patched := _PATCHED.findall(call.text):
        return patched
    if not _CHANGES.search(call.name or ""):
        return []
    arguments = jsontext.loads_object(jsontext.utf8(call.text))
    if arguments.get("command") == "view":
        return []
    return [path for name in _PATH_FIELDS if isinstance(path := arguments.get(name), str)][:1]


def _thinned(entries: list[_Entry], room: int) -> list[_Entry]:
    """Free a batch of room, from the longest entries."""
    *older, newest = entries
    if newest.tokens > room / 2:
        # A paste gives way alone, and at once.
        entries = [*older, *_stub_of(newest)]
        if sum([entry.tokens for entry in entries]) <= room:
            return entries
    excess = sum([entry.tokens for entry in entries]) - room * _LEFT_WHEN_FULL
    left = [[entry] for entry in entries]
    while excess > 0:
        held = [at for at, each in enumerate(left) if each]
        if not held:
            break
        for at in sorted(held, key=lambda at: -_cost(left[at][0])):
            if excess <= 0:
                break
            [entry], left[at] = left[at], _stub_of(left[at][0])
            excess -= entry.tokens - sum([each.tokens for each in left[at]])
    return [entry for each in left for entry in each]


def _cost(entry: _Entry) -> int:
    """Rank an entry for giving way. Endings and stubs count as long, since the user's words come first."""
    return entry.tokens if entry.whole else entry.tokens + _WORTH_A_STUB


def _stub_of(entry: _Entry) -> list[_Entry]:
    return (
        [_Entry(entry.position, entry.turn, entry.stub, estimate(entry.stub) + 1, False)]
        if entry.stub
        else []
    )
