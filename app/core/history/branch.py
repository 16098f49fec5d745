"""One branch of a conversation, partly stored and partly in memory."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from app.core.history.chain import START, Anchor, Facts, MessageMeta, Position, Turn, chain, facts_of
from app.core.history.message import ParsedMessage
from app.core.history.rewording import AS_STORED, RewordedStorage, Rewording
from app.core.storage import Storage
from app.jsontext import Encoded


class History:
    """One branch: a stored part that ends at `base`, then messages held in memory. Either may be empty."""

    def __init__(
        self,
        metas: Sequence[MessageMeta],
        bodies: Sequence[Encoded],
        base: MessageMeta = START,
        stored: Storage | None = None,
        rewording: Rewording = AS_STORED,
    ) -> None:
        """Build a branch. `base` and `stored` must already have the `rewording` applied."""
        self.rewording = rewording
        self.metas = metas
        self.bodies = bodies
        self.base = base
        self.last = metas[-1] if metas else base
        self._stored = stored
        self._offset = base.position + 1

    def __len__(self) -> int:
        return self.last.position + 1

    def __getitem__(self, position: int) -> MessageMeta:
        """Return the meta at a position. Position -1 returns `START`, not the last message."""
        if position >= self._offset:
            return self.metas[position - self._offset]
        if position == self.base.position:
            return self.base
        return self._stored.meta(position) if self._stored and position >= 0 else START

    def extended(self, messages: Sequence[ParsedMessage], bodies: Sequence[Encoded]) -> "History":
        """Return a new history with these parsed messages appended."""
        return self.followed_by(map(facts_of, messages), bodies)

    def followed_by(self, facts: Iterable[Facts], bodies: Sequence[Encoded]) -> "History":
        """Return a new history with messages appended whose facts are already computed."""
        metas = [*self.metas, *chain(self.last, facts)]
        return History(metas, [*self.bodies, *bodies], self.base, self._stored, self.rewording)

    def reworded(self, rewording: Rewording, bodies: Sequence[Encoded] | None = None) -> "History":
        """Return this history as the client now words it. It must be wholly stored.

        `bodies` are the client's copies of the messages, by position.
        """
        assert self._stored
        assert not self.metas
        stored = RewordedStorage(self._stored, rewording, bodies)
        return History([], [], stored.adjusted(self.base), stored, rewording)

    def holds(self, anchor: Anchor) -> bool:
        """Tell whether the anchor's message is on this branch."""
        return anchor.position < len(self) and self[anchor.position].id == anchor.id

    def turn_start(self, turn: int) -> Position:
        """Return the position of a turn's first message, or the end for a turn that has not begun."""
        if turn <= 1:
            return Position(0)
        if self._stored and turn <= self.base.turn:
            return self._stored.turn_start(turn)
        return Position(self._offset + bisect_left(self.metas, turn, key=attrgetter("turn")))

    def turn_end(self, turn: int) -> MessageMeta:
        """Return the meta of a turn's last message."""
        return self[self.turn_start(turn + 1) - 1]

    def read(self, start: int, stop: int) -> tuple[list[MessageMeta], list[Encoded]]:
        """Return the metas and the bodies of the messages in a range of positions."""
        metas: list[MessageMeta] = []
        bodies: list[Encoded] = []
        if self._stored and start < min(stop, self._offset):
            metas, bodies = self._stored.read(start, min(stop, self._offset))
        held = slice(max(start - self._offset, 0), max(stop - self._offset, 0))
        return [*metas, *self.metas[held]], [*bodies, *self.bodies[held]]

    def first_wordings(self, start: int, stop: int) -> dict[int, Encoded]:
        """Return, by position, the original bodies of the replies and results that the client reworded."""
        return self._stored.first_wordings(start, stop) if isinstance(self._stored, RewordedStorage) else {}

    def pick(self, positions: Collection[int]) -> list[tuple[MessageMeta, Encoded]]:
        """Read the messages at scattered positions, in no particular order."""
        stored = [at for at in positions if at < self._offset]
        held = [at - self._offset for at in positions if at >= self._offset]
        picked = self._stored.pick(stored) if self._stored and stored else []
        return picked + [(self.metas[at], self.bodies[at]) for at in held]

    @property
    def next_turn(self) -> Turn:
        """The turn that the next request will be answering."""
        return self.last.turn if self.last.unfinished else Turn(self.last.turn + 1)

    def wording_before(self, position: int) -> str:
        """Return a cache key for the user's words before a position, which changes if they are reworded."""
        return self[position - 1].id + self.rewording.words_before(position)
