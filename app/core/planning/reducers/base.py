"""What all reducers share."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable
from math import inf
from typing import TYPE_CHECKING, Literal, NamedTuple

from app.core.history.chain import MessageMeta, Position
from app.core.history.message import ParsedMessage, Part
from app.core.planning.given import PlanInput
from app.core.planning.state import Excerpt, Piece, Sizes, TrimState

if TYPE_CHECKING:
    from app.core.planning.fit import Fit


class Goal(NamedTuple):
    """A size to get down to, and how to measure a trim against it."""

    size: Callable[[TrimState], float]
    target: float

    def is_met(self, trim: TrimState) -> bool:
        return self.size(trim) <= self.target

    def reach(self, trim_at: Callable[[Position], TrimState], start: int, end: int) -> TrimState:
        """Return the first trim that meets the goal, among `trim_at(start)` to `trim_at(end)`.

        If none does, return the last. This is a binary search, which assumes that later trims are no larger.
        """
        furthest = trim_at(Position(max(start, end)))
        if end <= start or not self.is_met(furthest):
            return furthest
        moves = bisect_left(range(start, end), True, key=lambda at: self.is_met(trim_at(Position(at))))
        return trim_at(Position(start + moves))


EXHAUST = Goal(lambda _: inf, 0)
"""A goal that is never met, so that each reducer removes all that it may."""

Reducer = Callable[["Fit", TrimState, Goal], TrimState]
Rewrite = Callable[[Part], str | None]
"""Returns the text in place of a part of a message, or None to leave the part as it is."""


class Sent(NamedTuple):
    """A message that is sent under a trim."""

    meta: MessageMeta
    trim: TrimState
    piece: Piece | None
    """The part of it that standing items keep, if any."""
    hidden: bool
    """Whether it lies before the boundary, and is sent only for those items."""

    @property
    def is_spared(self) -> bool:
        """Whether a standing item needs the whole message."""
        return self.piece is not None and self.piece.form == "whole"

    @property
    def excerpts(self) -> tuple[Excerpt, ...]:
        """What stays of it when it is shortened."""
        return self.piece.excerpts if self.piece else ()

    @property
    def excerpt_tokens(self) -> int:
        return self.piece.excerpt_tokens if self.piece else 0


class Shortening(ABC):
    """One way to change messages: which ones it changes, what that saves, and what the model reads."""

    target: Literal["outputs", "reasoning", "arguments", "text"]
    """The parts of a message that it rewrites."""
    removes_attachments = False
    shortens_pieces = False
    """Whether a piece's stored size already accounts for this shortening."""

    def __init__(self, given: PlanInput) -> None:
        self.given = given

    @abstractmethod
    def end(self, trim: TrimState) -> int:
        """Return the position before which it may change a message."""

    @abstractmethod
    def saves(self, sent: Sent) -> int:
        """Return the tokens that it saves in one message."""

    @abstractmethod
    def rewriter(self, sent: Sent, message: ParsedMessage) -> Rewrite:
        """Return the function that rewrites a message's parts, which is called on them in order."""

    def applies(self, sent: Sent) -> bool:
        return self.saves(sent) > 0

    def saves_in(self, start: int, stop: int) -> int:
        """Return the tokens that it saves in a range of messages.

        The range lies before `end`, and holds no message that `singles` lists or a standing item keeps.
        """
        return 0

    def singles(self, trim: TrimState) -> Iterable[int]:
        """Return the positions of the messages that the trim lists individually for this shortening."""
        return ()


class ListedShortening(Shortening):
    """A shortening of single messages, for each of which the trim holds a number of tokens."""

    @abstractmethod
    def listed(self, trim: TrimState) -> Sizes:
        """Return the trim's pairs of position and tokens for this shortening."""

    def tokens_for(self, sent: Sent) -> int | None:
        return next((tokens for at, tokens in self.listed(sent.trim) if at == sent.meta.position), None)

    def singles(self, trim: TrimState) -> Iterable[int]:
        return [at for at, _ in self.listed(trim)]

    def end(self, trim: TrimState) -> int:
        return max(self.singles(trim), default=-1) + 1

    def saves(self, sent: Sent) -> int:
        return self.tokens_for(sent) or 0
