"""History as a hash chain: a message's id covers its meaning and everything before it."""

import hashlib
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, Protocol

from msgspec import Struct

from app.core.messages import Reading, Role
from app.jsontext import Encoded


class Anchor(NamedTuple):
    """A message that a cut, a summary or a pin hangs on. It applies to the histories that hold it."""

    id: str
    position: int
    turn: int


class Entry(Struct, frozen=True, gc=False):
    """A message's place in a history. The running totals make any range's size a subtraction."""

    id: str
    position: int
    turn: int
    role: Role
    tokens: int
    output_tokens: int
    argument_tokens: int
    total_tokens: int
    total_output_tokens: int
    total_argument_tokens: int
    total_results: int
    speaker: Role | None
    """Who spoke last, system messages aside. None until a user has."""
    unfinished: bool
    """The turn so far waits for a reply or for a tool's result."""
    last_reply: int
    """The position of the newest assistant message. The model has not yet seen the results after it."""
    lasting_turn: int
    """The newest turn that holds a provider's own compaction, or 0."""

    @property
    def anchor(self) -> Anchor:
        return Anchor(self.id, self.position, self.turn)


START = Entry("", -1, 1, "system", 0, 0, 0, 0, 0, 0, 0, None, True, -1, 0)
"""What comes before a first message."""


def follow(parent: Entry, message: Reading) -> Entry:
    role, tokens, position = message.role, message.tokens, parent.position + 1
    tool_media = role == "user" and parent.speaker == "tool" and message.has("media")
    starts_turn = role == "user" and parent.speaker in ("assistant", "tool") and not tool_media
    turn = parent.turn + starts_turn
    outputs = message.output_tokens if role == "tool" or tool_media else 0
    arguments = message.argument_tokens if role == "assistant" else 0
    silent = role == "system" or (parent.speaker is None and role != "user")
    return Entry(
        id=hashlib.sha256(parent.id.encode() + message.meaning()).hexdigest()[:32],
        position=position,
        turn=turn,
        role=role,
        tokens=tokens,
        output_tokens=outputs,
        argument_tokens=arguments,
        total_tokens=parent.total_tokens + tokens,
        total_output_tokens=parent.total_output_tokens + outputs,
        total_argument_tokens=parent.total_argument_tokens + arguments,
        total_results=parent.total_results + sum([part.kind == "result" for part in message.parts]),
        speaker=parent.speaker if silent else role,
        unfinished=parent.unfinished if silent else _waits(parent, message),
        last_reply=position if role == "assistant" else parent.last_reply,
        lasting_turn=turn if message.lasting else parent.lasting_turn,
    )


def _waits(parent: Entry, message: Reading) -> bool:
    if message.role == "assistant":
        return message.has("call") or (parent.speaker == "assistant" and parent.unfinished)
    return message.role == "user"


def chain(parent: Entry, messages: Iterable[Reading]) -> list[Entry]:
    return [parent := follow(parent, message) for message in messages]


class Stored(Protocol):
    """The stored start of a history, read only where it is asked for."""

    def entry(self, position: int) -> Entry: ...
    def turn_start(self, turn: int) -> int: ...
    def read(self, start: int, stop: int) -> tuple[list[Entry], list[Encoded]]: ...
    def pick(self, positions: Collection[int]) -> list[tuple[Entry, Encoded]]: ...


class History:
    """One branch: a stored part that ends at `base`, then messages held in memory. Either may be empty."""

    def __init__(
        self,
        entries: Sequence[Entry],
        bodies: Sequence[Encoded],
        base: Entry = START,
        stored: Stored | None = None,
    ) -> None:
        self.entries = entries
        self.bodies = bodies
        self.base = base
        self.last = entries[-1] if entries else base
        self._stored = stored
        self._offset = base.position + 1

    def __len__(self) -> int:
        return self.last.position + 1

    def __getitem__(self, position: int) -> Entry:
        if position >= self._offset:
            return self.entries[position - self._offset]
        if position == self.base.position:
            return self.base
        return self._stored.entry(position) if self._stored and position >= 0 else START

    def extended(self, messages: Sequence[Reading], bodies: Sequence[Encoded]) -> "History":
        entries = [*self.entries, *chain(self.last, messages)]
        return History(entries, [*self.bodies, *bodies], self.base, self._stored)

    def holds(self, anchor: Anchor) -> bool:
        return anchor.position < len(self) and self[anchor.position].id == anchor.id

    def turn_start(self, turn: int) -> int:
        """The position of a turn's first message; the history's length for a turn that has not begun."""
        if turn <= 1:
            return 0
        if self._stored and turn <= self.base.turn:
            return self._stored.turn_start(turn)
        return self._offset + bisect_left(self.entries, turn, key=attrgetter("turn"))

    def turn_end(self, turn: int) -> Entry:
        return self[self.turn_start(turn + 1) - 1]

    def read(self, start: int, stop: int) -> tuple[list[Entry], list[Encoded]]:
        entries: list[Entry] = []
        bodies: list[Encoded] = []
        if self._stored and start < min(stop, self._offset):
            entries, bodies = self._stored.read(start, min(stop, self._offset))
        held = slice(max(start - self._offset, 0), max(stop - self._offset, 0))
        return [*entries, *self.entries[held]], [*bodies, *self.bodies[held]]

    def pick(self, positions: Collection[int]) -> list[tuple[Entry, Encoded]]:
        """The messages at scattered positions, in no particular order."""
        stored = [at for at in positions if at < self._offset]
        held = [at - self._offset for at in positions if at >= self._offset]
        picked = self._stored.pick(stored) if self._stored and stored else []
        return picked + [(self.entries[at], self.bodies[at]) for at in held]

    @property
    def next_turn(self) -> int:
        """The turn that the next request will be answering."""
        return self.last.turn if self.last.unfinished else self.last.turn + 1


def resume_key(history: History, position: int, reply: Reading) -> str:
    """Names a reply and all that came before its turn, but not the wording of that turn."""
    before = history.turn_end(history[position].turn - 1)
    return hashlib.sha256(before.id.encode() + reply.meaning()).hexdigest()[:32]
