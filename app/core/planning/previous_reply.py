"""Finding the previous reply: the one that the newest user message answers, with the question before it."""

from typing import NamedTuple

from app.core.history import steps
from app.core.history.chain import NO_TURN, Position, Turn
from app.core.planning import pieces
from app.core.planning.given import PlanInput
from app.core.planning.state import Piece, StandingItem

_MOST_MADE_UP_TURNS = 8


class PreviousReply(NamedTuple):
    """The last reply of an earlier turn and the question that it answered, as standing items."""

    question: StandingItem
    reply: StandingItem
    """The turn's last step, which holds calls if the user interrupted it."""


def answered_turn(given: PlanInput) -> Turn:
    """Return the turn before the current one, skipping any that the client made up, or 0 if there is none."""
    client, history = given.client, given.history
    for turn in range(given.current - 1, max(given.current - 1 - _MOST_MADE_UP_TURNS, 0), -1):
        if not client.makes_up_turns:
            return Turn(turn)
        question = question_of(given, turn)
        [(_, message)] = steps.read(history, given.parse, question, question + 1)
        if not client.made_up(message) and not client.is_automatic(message):
            return Turn(turn)
    return NO_TURN


def previous_reply_in(given: PlanInput, turn: Turn) -> PreviousReply | None:
    """Return a turn's last reply and its question as standing items."""
    history = given.history
    if not turn or (reply := history.turn_end(turn).last_reply) < steps.lead_end(history, turn):
        return None
    question = question_of(given, turn)
    return PreviousReply(
        StandingItem("previous_reply", ("previous question",), (Piece(question, history[question].tokens),)),
        StandingItem("previous_reply", ("previous reply",), pieces.of_step(pieces.step_at(given, reply))),
    )


def question_of(given: PlanInput, turn: int) -> Position:
    """Return the position of the last user message in a turn's lead."""
    history = given.history
    start, position = history.turn_start(turn), steps.lead_end(history, turn) - 1
    while position > start and history[position].role != "user":
        position -= 1
    return Position(max(position, start))
