"""Decides where a boundary may fall. A boundary is the position of the first message sent after a cut.

Each module holds one rule. Its `allowed` function returns the position that it is given if the rule permits a
cut there, or else an earlier one. Together the rules permit only the starts of turns and of steps.
"""

from app.core.history.chain import Position
from app.core.planning.cut_points import calls, lead, newest_step, reasoning
from app.core.planning.given import PlanInput

_RULES = (newest_step.allowed, calls.allowed, reasoning.allowed, lead.allowed)


def at_or_before(given: PlanInput, position: int) -> Position:
    """Find the nearest position that every rule allows. The start of the history always is one."""
    point = Position(position)
    while (earlier := min([rule(given, point) for rule in _RULES])) < point:
        point = earlier
    return point
