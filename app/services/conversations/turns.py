"""Turns and their steps: where each starts, and how much of it is sent."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from app.core.planning import planner
from app.core.planning.coverage import Coverage
from app.core.planning.plan import Plan
from app.errors import NotFound
from app.services.access import ConversationRef
from app.services.conversations.boundary import counted
from app.services.runtime import Runtime
from app.store import listings
from app.store.db.database import Connection
from app.store.listings import Outline
from app.views.conversations import TurnState
from app.views.reading import Place, Run, Runs, StepExtent

_FEWEST_STEPS = 12


class TurnOutline(NamedTuple):
    number: int
    start: int
    stop: int
    steps: list[int]
    """The position of each step's first message."""

    @property
    def step_ranges(self) -> list[tuple[int, int]]:
        return list(pairwise([*self.steps, self.stop]))

    def step_at(self, position: int) -> int | None:
        """Return the number of the step that holds a position, or None in the turn's lead."""
        return bisect_right(self.steps, position) or None


def outlines(rows: Sequence[Outline]) -> dict[int, TurnOutline]:
    found = {}
    for turn, group in groupby(rows, lambda row: row.turn):
        turn_rows = list(group)
        previous_roles = ["", *(row.role for row in turn_rows)]
        # A step starts at the first of consecutive assistant messages. A greeting that comes before the user
        # has spoken is not a step.
        steps = [
            it.position
            for it, role in zip(turn_rows, previous_roles, strict=False)
            if role != it.role == "assistant" and it.speaker
        ]
        found[turn] = TurnOutline(turn, turn_rows[0].position, turn_rows[-1].position + 1, steps)
    return found


def state_of(plan: Plan, coverage: Coverage, turn: TurnOutline) -> TurnState:
    """Describe a turn of the main branch."""
    extent, plan_input = coverage.extent(turn.start, turn.stop), plan.input
    kept_as = None
    if turn.start < plan.boundary and extent in ("whole", "shortened"):
        kept_as = next(iter(plan.kept_as.get(turn.stop - 1, [])), "context")
        if plan_input.keeps_pinned(turn.number, plan.state.trim):
            kept_as = "pin"
        elif turn.number in plan.kept and turn.number != plan_input.history.last.lasting_turn:
            kept_as = "opening"
    is_split = turn.number == plan.first_sent_turn and extent == "part"
    unsent = [it for it in turn.step_ranges if coverage.extent(*it) in ("digest", "none")] if is_split else []
    return TurnState(extent, kept_as, turn.number in plan_input.pinned, len(turn.steps), len(unsent))


def closed_state(turn: TurnOutline) -> TurnState:
    """Describe a turn of a closed chapter, of which nothing is sent."""
    return TurnState("none", None, False, len(turn.steps), 0)


async def runs_of(runtime: Runtime, ref: ConversationRef, chapter: int | None) -> Runs:
    """List the turns that have enough steps to be shown folded, with how much of each step is sent."""

    def read(connection: Connection) -> Runs:
        conversation = ref.find(connection)
        pk, closed = conversation.pk, conversation.closed(chapter)
        rows = listings.outline(connection, pk, closed, listings.long_turns(pk, 2 * _FEWEST_STEPS))
        long = [turn for turn in outlines(rows).values() if len(turn.steps) >= _FEWEST_STEPS]
        if closed or not long:
            return Runs([Run(turn.number, turn.steps, ["none"] * len(turn.steps)) for turn in long])
        coverage = Coverage(planner.plan(runtime.snapshots.between_requests(connection, conversation).input))

        def sent(start: int, stop: int) -> StepExtent:
            return "kept" if coverage.has_kept(start, stop) else coverage.extent(start, stop)

        return Runs([Run(turn.number, turn.steps, [sent(*it) for it in turn.step_ranges]) for turn in long])

    return await runtime.transactions.read(read)


async def place_of(
    runtime: Runtime, ref: ConversationRef, chapter: int | None, turn: int, step: int | None
) -> Place:
    """Return the position at which a turn starts, or at which one of its steps does."""

    def read(connection: Connection) -> TurnOutline | None:
        conversation = ref.find(connection)
        return outlines(
            listings.outline(connection, conversation.pk, conversation.closed(chapter), [turn])
        ).get(turn)

    if not (found := await runtime.transactions.read(read)):
        raise NotFound(f"There is no turn {turn:,}.", code="message_not_found")
    if step and step > len(found.steps):
        raise NotFound(f"Turn {turn:,} has {counted(len(found.steps), 'step')}.", code="message_not_found")
    return Place(found.steps[step - 1] if step else found.start)
