"""A result stays with its call, so a cut inside a turn falls just before a reply."""

from app.core.history.chain import Position
from app.core.planning.given import PlanInput


def allowed(given: PlanInput, position: Position) -> Position:
    history = given.history
    if position >= len(history):
        return position
    meta = history[position]
    return max(meta.last_reply, history.turn_start(meta.turn))
