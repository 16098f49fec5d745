"""Builds the digest, which quotes the user's words, the closing replies and a work log from hidden turns.

It depends only on the history and its room, so every replica produces the same bytes. Each process caches
recent digests, so an ordinary request reads no hidden message, and a cut reads only those that it hides.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby

from app.core.clearing import cleared_by
from app.core.history import steps
from app.core.history.chain import Position
from app.core.history.steps import Read
from app.core.planning.digest.entries import Entry, EntryReader, Rank
from app.core.planning.digest.selection import Limits, Selection
from app.core.planning.digest.text import FRAME_TOKENS, Digest, Section
from app.core.planning.given import PlanInput
from app.core.refs import ref_to
from app.core.storage import Cache

__all__ = ["Digest", "Digester", "Section"]

_TURNS_OPENING = (
    "<earlier_words>\nEarlier turns of this conversation are no longer shown. Below, in order, is what the "
    "user wrote in them, word for word. It is quoted for reference: those messages have been answered."
)
_AGENT_OPENING = (
    "<earlier_words>\nEarlier turns are no longer shown. Below, in order, are the user's words, your closing "
    "replies and a log of your steps, quoted for reference. Those turns are over, but the user's rules "
    "still hold. Old steps and replies may be missing."
)
_STEPS_OPENING = (
    "<earlier_steps>\nThis is a log of your work so far on the request above, quoted for reference: what you "
    "said, and each call as [tool] target. A call succeeded unless it is marked. Old lines may be missing."
)
_STEPS_CLOSING = "\n</earlier_steps>"
# Every request pays for the work log, and old lines are seldom needed, so it gets only a share of the room.
# The first share caps the whole log of earlier turns, which their closing replies sum up. The second caps the
# calls of the turn that the boundary lies inside.
_TURNS_LOG_SHARE, _CALLS_SHARE = 0.125, 0.25
# By default, the current task's log gets at least this share, even if earlier turns fill the digest.
_LEAST_STEPS_SHARE = 0.25
_MESSAGES_AT_ONCE = 500


class Digester:
    """Makes the digests of one history."""

    def __init__(self, given: PlanInput, room: int) -> None:
        self._given, self._history, self._room = given, given.history, room
        self._cleared = cleared_by(given.cuts, given.history)
        self._reader = EntryReader(given.history, given.client)
        self._last_boundary = given.state.last_cut.boundary

    def at(self, boundary: Position) -> Digest:
        """Return the digest of all that lies before a boundary."""
        given, history = self._given, self._history
        turn, earlier = given.turn_at(boundary), min(self._last_boundary, boundary)
        self._last_boundary = boundary
        turns = self._of_turns(turn, given.turn_at(earlier)) if turn > 1 else None
        if boundary == history.turn_start(turn):
            return Digest(turns).without((), ())
        room: float = self._room - (turns.tokens if turns and turns.entries else 0)
        if not given.policy.digest_tokens:
            room = max(room, self._room * _LEAST_STEPS_SHARE)
        return Digest(turns, self._of_steps(turn, boundary, earlier, room)).without((), ())

    def _of_turns(self, turn: int, earlier: int) -> Section:
        """Return the section for the turns before `turn`. A section for `earlier` may be in the cache."""
        history, end = self._history, self._history.turn_end(turn - 1)
        closing = (
            f"\n\nThe rest of those turns is stored: {ref_to(end.id, end.position + 1)}\n</earlier_words>"
        )
        blank = Section(_AGENT_OPENING if self._given.client.coding_agent else _TURNS_OPENING, [], closing)
        # With `keep_turns`, a preview may have run a turn or two ahead of the last request.
        starts = (history.turn_start(each) for each in (turn - 1, earlier))
        span = range(history.turn_start(turn))
        limits = Limits(self._room - FRAME_TOKENS, Rank.REMARK, self._room * _TURNS_LOG_SHARE)
        return self._section(blank, span, starts, limits, self._turn_entries)

    def _of_steps(self, turn: int, boundary: Position, earlier: Position, room: float) -> Section:
        span = range(steps.lead_end(self._history, turn), boundary)
        blank = Section(_STEPS_OPENING, [], _STEPS_CLOSING)
        limits = Limits(room - FRAME_TOKENS, Rank.CHANGE, self._room * _CALLS_SHARE)
        return self._section(blank, span, [earlier], limits, self._step_entries)

    def _section(
        self,
        blank: Section,
        span: range,
        starts: Iterable[int],
        limits: Limits,
        read: Callable[[int, int], Iterable[Entry]],
    ) -> Section:
        """Return the section for a range. It builds on a cached one that ends at any of the `starts`."""

        def key(stop: int) -> tuple[Hashable, ...]:
            wording, client = (
                self._history.wording_before(stop) + self._given.redactions,
                self._given.client.name,
            )
            return self._given.conversation, blank.opening, wording, client, self._cleared, limits

        cache: Cache[tuple[Hashable, ...], Section] = self._given.digests
        if known := cache.get(key(span.stop)):
            return known
        found = ((at, cache.get(key(at))) for at in starts if span.start < at < span.stop)
        start, known = next((each for each in found if each[1]), (span.start, None))
        selection = Selection(limits, known.entries if known else ())
        for entry in read(start, span.stop):
            selection.add(entry)
        section = cache[key(span.stop)] = Section(blank.opening, selection.entries, blank.closing)
        return section

    def _turn_entries(self, start: int, stop: int) -> Iterator[Entry]:
        reply = self._history[start - 1].last_reply
        before = "".join([each.message.text for each in self._messages(max(reply, 0), reply + 1)])
        for _, turn in groupby(self._messages(start, stop), key=lambda each: each.meta.turn):
            messages = list(turn)
            if left := [each for each in messages if not self._cleared.covers(each.meta)]:
                yield from self._reader.of_turn(left, before)
            before = next(
                (each.message.text for each in reversed(messages) if each.meta.role == "assistant"), ""
            )

    def _step_entries(self, start: int, stop: int) -> Iterator[Entry]:
        return self._reader.of_steps(
            [each for each in self._messages(start, stop) if not self._cleared.covers(each.meta)]
        )

    def _messages(self, start: int, stop: int) -> Iterator[Read]:
        """Read a range of messages, with replies and results in their original wording.

        A client may blank an old output, which would make a failed call look successful.
        """
        dropped = self._history.rewording.dropped
        if max(start, dropped.start) < min(stop, dropped.stop):
            yield from self._messages(start, dropped.start)
            start = dropped.stop
        for first in range(start, stop, _MESSAGES_AT_ONCE):
            end = min(first + _MESSAGES_AT_ONCE, stop)
            original = self._history.first_wordings(first, end)
            for meta, body in zip(*self._history.read(first, end), strict=True):
                yield Read(meta, self._given.parse(original.get(meta.position, body)))
