"""What the planner is given, and what it decides."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from app.core.cuts import ManualCut, Summary
from app.core.history.branch import History
from app.core.history.chain import NO_TURN, Position, Turn
from app.core.history.message import ParsedMessage
from app.core.history.rewording import Reanchored
from app.core.planning.budget import Budget
from app.core.planning.state import CarriedState
from app.core.policy import Policy, Strategy
from app.core.storage import Storage
from app.jsontext import Encoded


class RefusedAttempt(NamedTuple):
    """An attempt that the upstream answered with an overflow error."""

    tokens: int
    """Its estimate."""
    stated_limit: int | None
    number: int
    """How many were refused before it."""


@dataclass(slots=True)
class PlanInput:
    """All that a plan depends on. The cuts and pins are those that apply to this history."""

    history: History
    current: Turn
    """The turn being answered."""
    parse: Callable[[Encoded], ParsedMessage]
    policy: Policy
    window: int | None
    overhead: int = 0
    """The estimate for instructions and tool definitions."""
    reply_cap: int | None = None
    state: CarriedState = field(default_factory=CarriedState)
    cuts: Sequence[ManualCut] = ()
    """The manual cuts in force, oldest first."""
    pinned: Collection[Turn] = ()
    storage: Storage | None = None
    """The conversation whose summaries and search index serve this history."""
    reanchored: Reanchored = field(default_factory=dict)
    unstored_summary: Summary | None = None
    """Written for a conversation that is not stored yet."""
    summarizing: Turn = NO_TURN
    """The turn through which a summary is being written."""
    refused: RefusedAttempt | None = None

    def turn_at(self, position: Position) -> Turn:
        """Give the turn that a boundary at this position lies in, or at the start of."""
        return self.history[position].turn if position < len(self.history) else self.current


class Span(NamedTuple):
    """A run of messages that is sent."""

    start: int
    stop: int
    verbatim: bool


@dataclass(slots=True)
class Plan:
    """What a request carries, and the state that it hands on."""

    input: PlanInput
    state: CarriedState
    budget: Budget | None
    strategy: Strategy
    by_turns: Position
    """The boundary that `keep_turns` alone would set."""
    wanted: Position
    """The boundary once every summary is ready."""
    eventually_hidden: int
    """How many turns are hidden then."""
    boundary: Position
    """Messages before this one are left out, but for those of the kept turns."""
    kept: list[Turn]
    spans: list[Span]
    summary: Summary | None
    tokens: int
    """The estimate for the whole request, before calibration."""
    lacks_summary: bool
    worth_waiting: bool
    """From this request on, turns go unsummarized; the summary that is due would prevent it."""

    @property
    def first_sent_turn(self) -> Turn:
        return self.input.turn_at(self.boundary)

    @property
    def hidden_turns(self) -> int:
        return self.first_sent_turn - 1 - len(self.kept)

    @property
    def manual_cut(self) -> ManualCut | None:
        """The newest manual cut that has taken effect."""
        return next((cut for cut in reversed(self.input.cuts) if cut.status == "done"), None)

    @property
    def pending_cut(self) -> ManualCut | None:
        return next((cut for cut in self.input.cuts if cut.status == "summarizing"), None)

    def span_at(self, position: int) -> Span | None:
        return next((span for span in self.spans if span.start <= position < span.stop), None)
