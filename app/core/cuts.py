"""Manual cuts, pins and summaries: records that hide, keep or stand for messages, and never change them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from app.core.history.chain import Anchor, MessageMeta
from app.core.policy import Strategy

CutStatus = Literal["summarizing", "done", "failed", "undone"]
PinScope = Literal["turn", "message"]


@dataclass(frozen=True, slots=True)
class ManualCut:
    """Hides all through its anchor, except the opening turns, and the lead of a turn that it lies inside."""

    id: int
    anchor: Anchor
    strategy: Strategy
    opening: int
    status: CutStatus
    hidden_turns: int
    newly_hidden_turns: int
    focus: str | None
    error: str | None
    created_at: float
    hidden_steps: int = 0
    """Above 0, the cut lies inside its anchor's turn."""

    @property
    def clears(self) -> bool:
        """Whether it only hides, as *Clear context* does, and writes no summary."""
        return self.strategy != "summarize"


class Pin(NamedTuple):
    """Keeps its anchor's turn, or just that message, in the context."""

    anchor: Anchor
    scope: PinScope


class Cleared(NamedTuple):
    """What a manual clear hid. It is never summarized, recalled, served or put in the digest."""

    turns: range = range(1, 1)
    steps: range = range(0)
    """Positions, in the turn after those."""

    def covers(self, meta: MessageMeta) -> bool:
        return meta.turn in self.turns or meta.position in self.steps


@dataclass(frozen=True, slots=True)
class Summary:
    """Stands for all through its anchor, except what is cleared, and the lead of a turn that it ends in."""

    id: int
    anchor: Anchor
    cleared: Cleared
    compaction_id: int | None
    """The newest manual cut that it was written for or built on. Undoing that cut drops it."""
    text: str
    tokens: int
    corrected: bool | None = False
    """Whether a person has rewritten it. None: that is not known."""
