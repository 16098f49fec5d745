"""Working out what *Clear context* has hidden."""

from collections.abc import Iterable

from app.core.cuts import Cleared, ManualCut
from app.core.history.branch import History
from app.core.history.steps import lead_end


def cleared_by(cuts: Iterable[ManualCut], history: History) -> Cleared:
    """Return the turns and steps that some cuts have cleared. Their anchors must be in the history."""
    clears = [cut for cut in cuts if cut.clears]
    if not clears:
        return Cleared()
    first = min(cut.opening for cut in clears) + 1
    deepest = max(clears, key=lambda cut: (cut.anchor.turn, not cut.hidden_steps, cut.anchor.position))
    _, position, turn = deepest.anchor
    if not deepest.hidden_steps:
        return Cleared(range(first, turn + 1))
    return Cleared(range(min(first, turn), turn), range(lead_end(history, turn), position + 1))
