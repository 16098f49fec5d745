"""What the planner is given, and what it decides."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from app.core.budget import Budget
from app.core.cuts import ManualCut, Summary
from app.core.history import History
from app.core.layout import Span
from app.core.policy import Policy, Strategy
from app.core.state import State


@dataclass(frozen=True, slots=True)
class Refusal:
    """The upstream answered the last attempt with an overflow error."""

    tokens: int
    """That attempt's estimate."""
    stated_limit: int | None
    attempt: int


@dataclass(slots=True)
class Situation:
    """All that a plan depends on. Cuts, pins and summaries are those that apply to this history."""

    history: History
    current: int
    """The turn being answered."""
    policy: Policy
    window: int | None
    overhead: int
    """The estimate for instructions and tool definitions."""
    reply_cap: int | None
    state: State
    cuts: Sequence[ManualCut]
    """The manual cuts that stand, oldest first."""
    pinned: Collection[int]
    summary_within: Callable[[int, range], Summary | None]
    """The deepest summary that ends at or before a turn, and leaves out just the given turns."""
    summarizing: int = 0
    """The turn through which a summary is being written."""
    refusal: Refusal | None = None


@dataclass(slots=True)
class Plan:
    situation: Situation
    state: State
    budget: Budget | None
    strategy: Strategy
    by_turns: int
    """The boundary that `keep_turns` alone would set."""
    wanted: int
    """The boundary once every summary is ready."""
    eventually_hidden: int
    """How many turns are hidden then."""
    boundary: int
    """Turns through this one are left out, but for the kept ones."""
    kept: list[int]
    spans: list[Span]
    summary: Summary | None
    tokens: int
    """The estimate for the whole request, before calibration."""
    lacks_summary: bool
    worth_waiting: bool
    """From this request on, turns go unsummarized; the summary that is due would prevent it."""

    @property
    def hidden_turns(self) -> int:
        return self.boundary - len(self.kept)

    @property
    def manual_cut(self) -> ManualCut | None:
        """The newest manual cut that has taken effect."""
        return next((cut for cut in reversed(self.situation.cuts) if cut.status == "done"), None)

    @property
    def pending_cut(self) -> ManualCut | None:
        return next((cut for cut in self.situation.cuts if cut.status == "summarizing"), None)

    @property
    def summary_tokens(self) -> int:
        return self.budget.summary if self.budget else self.situation.policy.summary_tokens

    def span_at(self, position: int) -> Span | None:
        return next((span for span in self.spans if span.start <= position < span.stop), None)
