"""The turn being answered keeps its newest step."""

from app.core.history.chain import Position
from app.core.planning.given import PlanInput


def allowed(given: PlanInput, position: Position) -> Position:
    history = given.history
    return min(position, max(history.turn_start(given.current), history.last.last_reply))
