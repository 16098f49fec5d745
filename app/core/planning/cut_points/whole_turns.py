"""A turn is sent or hidden whole, which keeps each call with its result."""

from app.core.history.chain import Position
from app.core.planning.plan import PlanInput


def allowed(given: PlanInput, position: Position) -> Position:
    return given.history.turn_start(given.turn_at(position))
