"""Where a boundary may fall. A boundary is the position of the first message that is sent after a cut.

Each rule forbids some positions. Given one, it answers with the nearest at or before it that it allows.
"""

from app.core.history.chain import Position
from app.core.planning.cut_points import current_turn, whole_turns
from app.core.planning.plan import PlanInput

_RULES = (current_turn.allowed, whole_turns.allowed)


def at_or_before(given: PlanInput, position: int) -> Position:
    """Find the nearest position that every rule allows. The start of the history always is one."""
    point = Position(position)
    while (earlier := min([rule(given, point) for rule in _RULES])) < point:
        point = earlier
    return point
