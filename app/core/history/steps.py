"""Splits turns into parts. The *lead* comes before the first reply; a *step* is a reply with its results."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from app.core.history.branch import History
from app.core.history.chain import MessageMeta, Position
from app.core.history.message import ParsedMessage
from app.jsontext import Encoded

Parse = Callable[[Encoded], ParsedMessage]
LONGEST_REPLY = 64
"""The most messages of one reply that are compared in order to recognise it."""


class Read(NamedTuple):
    """A message that has been read and parsed."""

    meta: MessageMeta
    message: ParsedMessage


def read(history: History, parse: Parse, start: int, stop: int) -> Iterator[Read]:
    """Read and parse the messages in a range of positions."""
    return (Read(meta, parse(body)) for meta, body in zip(*history.read(start, stop), strict=True))


def lead_end(history: History, turn: int) -> Position:
    """Return the position of a turn's first reply, or the turn's end if it has none."""
    start, stop = history.turn_start(turn), history.turn_start(turn + 1)

    def first(holds: Callable[[MessageMeta], bool], start: int) -> Position:
        return Position(start + bisect_left(range(start, stop), True, key=lambda at: holds(history[at])))

    if turn == 1:
        # A greeting before the user has spoken is no reply.
        start = first(lambda meta: meta.speaker is not None, start)
    if start + 1 < stop and history[start + 1].role == "assistant":
        return Position(start + 1)
    return first(lambda meta: meta.last_reply >= start, start)


def stands_apart(before: Read, after: Read) -> bool:
    """Tell whether two assistant messages in a row are two replies, and not pieces of one.

    Reasoning must stay with the message after it, a call with the reasoning before it, and a hosted tool's
    result with its call.
    """
    ends = before.message.parts[-1].kind if before.message.parts else "text"
    begins = after.message.parts[0].kind if after.message.parts else "text"
    if before.meta.unfinished:
        return False
    return begins in ("text", "reasoning") if ends == "text" else ends == "other" and begins == "reasoning"


def starts_step(before: Read, after: Read) -> bool:
    """Tell whether `after`, which directly follows `before`, is the first message of a step."""
    if after.meta.role != "assistant" or after.meta.speaker is None:
        return False
    return before.meta.role != "assistant" or stands_apart(before, after)


def grouped(messages: Iterable[Read]) -> Iterator[list[Read]]:
    """Group messages into leads and steps."""
    group: list[Read] = []
    for each in messages:
        if group and (each.meta.turn != group[-1].meta.turn or starts_step(group[-1], each)):
            yield group
            group = []
        group.append(each)
    if group:
        yield group


def count_steps(history: History, parse: Parse, start: int, stop: int) -> int:
    """Count the steps between two cut points of one turn."""
    metas, bodies = history.read(start, stop)

    def begins(at: int) -> bool:
        if metas[at - 1].role != "assistant":
            return True
        return stands_apart(Read(metas[at - 1], parse(bodies[at - 1])), Read(metas[at], parse(bodies[at])))

    return sum([meta.role == "assistant" and (not at or begins(at)) for at, meta in enumerate(metas)])


def last_reply(history: History, parse: Parse, end: int) -> tuple[int, list[ParsedMessage]]:
    """Return the start and the messages of the run of assistant messages that ends at `end`, inclusive."""
    start = end
    while start > 0 and history[start - 1].role == "assistant" and end - start < LONGEST_REPLY:
        start -= 1
    return start, [message for _, message in read(history, parse, start, end + 1)]
