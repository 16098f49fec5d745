"""Manual cuts and summaries: records that hide or stand for turns, and never change them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from app.core.history.chain import Anchor
from app.core.policy import Strategy

CutStatus = Literal["summarizing", "done", "failed", "undone"]


@dataclass(frozen=True, slots=True)
class ManualCut:
    """Hides every turn through its anchor's, but for the opening ones."""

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


@dataclass(frozen=True, slots=True)
class Summary:
    """Stands for every turn through its anchor's, but for the cleared ones."""

    id: int
    anchor: Anchor
    cleared: range
    compaction_id: int | None
    """The newest manual cut that it was written for or built on. Undoing that cut drops it."""
    text: str
    tokens: int


def cleared_turns(cuts: Iterable[ManualCut]) -> range:
    """Give the turns that a manual clear hid. They are never summarized or recalled."""
    clears = [cut for cut in cuts if cut.strategy != "summarize"]
    if not clears:
        return range(1, 1)
    return range(min(cut.opening for cut in clears) + 1, max(cut.anchor.turn for cut in clears) + 1)
