"""A reply of several messages stays whole, which keeps reasoning with its successor."""

from app.core.history import steps
from app.core.history.chain import Position
from app.core.planning.given import PlanInput


def allowed(given: PlanInput, position: Position) -> Position:
    history = given.history
    if not 0 < position < len(history) or {history[position - 1].role, history[position].role} != {
        "assistant"
    }:
        return position
    apart = steps.stands_apart(*steps.read(history, given.parse, position - 1, position + 1))
    return position if apart else Position(position - 1)
