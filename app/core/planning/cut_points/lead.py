"""A turn's user message is hidden only with the whole turn, so a cut inside one hides at least a step."""

from app.core.history import steps
from app.core.history.chain import Position
from app.core.planning.given import PlanInput


def allowed(given: PlanInput, position: Position) -> Position:
    turn = given.turn_at(position)
    start = given.history.turn_start(turn)
    return (
        position
        if position > start and position > steps.lead_end(given.history, turn)
        else min(start, position)
    )
