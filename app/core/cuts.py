"""Manual cuts, pins and summaries. They hide, keep or replace messages, but never alter stored ones."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from app.core.history.chain import Anchor, MessageMeta
from app.core.policy import Strategy

CutStatus = Literal["summarizing", "done", "failed", "undone"]
PinScope = Literal["turn", "message"]


@dataclass(frozen=True, slots=True)
class ManualCut:
    """A cut that the user made, which hides every message up to and including its anchor.

    The opening turns are still sent. If the cut lies inside a turn, so is that turn's lead, which is the
    messages before its first reply.
    """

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
    """The number of steps that it hides in its anchor's turn. It is 0 if the cut lies between turns."""

    @property
    def clears(self) -> bool:
        """Whether it only hides, as *Clear context* does, and writes no summary."""
        return self.strategy != "summarize"


class Pin(NamedTuple):
    """A record that keeps its anchor's turn, or only that message, in the context."""

    anchor: Anchor
    scope: PinScope


class Cleared(NamedTuple):
    """What a manual clear hid. It is never summarized, recalled, served or put in the digest."""

    turns: range = range(1, 1)
    steps: range = range(0)
    """The positions of the cleared steps, which are in the turn that follows `turns`."""

    def covers(self, meta: MessageMeta) -> bool:
        return meta.turn in self.turns or meta.position in self.steps


@dataclass(frozen=True, slots=True)
class Summary:
    """A text that is sent in place of the messages up to and including its anchor.

    It does not cover cleared messages. If it ends inside a turn, it does not cover that turn's messages
    before the first reply either.
    """

    id: int
    anchor: Anchor
    cleared: Cleared
    compaction_id: int | None
    """The newest manual cut that it was written for or built on. Undoing that cut drops it."""
    text: str
    tokens: int
    corrected: bool | None = False
    """Whether a person has rewritten it, or None if that is not known."""
