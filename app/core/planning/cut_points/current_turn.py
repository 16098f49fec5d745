"""The turn being answered is always sent."""

from app.core.history.chain import Position
from app.core.planning.plan import PlanInput


def allowed(given: PlanInput, position: Position) -> Position:
    return min(position, given.history.turn_start(given.current))
