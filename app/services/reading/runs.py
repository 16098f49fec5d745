"""The turns that have so many steps that a reader wants them folded."""

from itertools import groupby, pairwise

from app.services.access import ConversationRef
from app.services.runtime import Runtime
from app.store import runs
from app.views.reading import Run, Runs

FEWEST_STEPS = 12


async def runs_of(runtime: Runtime, ref: ConversationRef) -> Runs:
    rows = await runtime.transactions.read(
        lambda connection: runs.roles_in_long_turns(connection, ref.find(connection).pk, 2 * FEWEST_STEPS)
    )
    found = [
        Run(turn, [row.position for before, row in pairwise(held) if before.role != row.role == "assistant"])
        for turn, held in groupby(rows, lambda row: row.turn)
    ]
    return Runs([run for run in found if len(run.steps) >= FEWEST_STEPS])
