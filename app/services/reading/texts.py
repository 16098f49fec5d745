"""Formatting replies, reading a conversation's instructions as text, and outlining its long turns."""

from itertools import groupby, pairwise

from app import lanes
from app.dialects.requests import Instructions
from app.services.access import ConversationRef
from app.services.runtime import Runtime
from app.store import conversations, listings
from app.views.reading import FormattedTexts, InstructionTexts, Run, Runs

_FEWEST_STEPS = 12


async def format_all(texts: list[str]) -> FormattedTexts:
    def work() -> FormattedTexts:
        # Imported here, so that start-up does not wait for the parser.
        from app.services.reading.markdown import formatted

        return FormattedTexts([formatted(text) for text in texts])

    return await lanes.FORMAT.run(work)


async def instructions_of(runtime: Runtime, ref: ConversationRef) -> InstructionTexts:
    stored = await runtime.transactions.read(
        lambda connection: conversations.instructions_of(connection, ref.find(connection).pk)
    )
    return InstructionTexts(Instructions.decode(stored).texts())


async def runs_of(runtime: Runtime, ref: ConversationRef) -> Runs:
    """List the turns that have so many steps that a reader wants them folded."""
    rows = await runtime.transactions.read(
        lambda connection: listings.roles_in_long_turns(
            connection, ref.find(connection).pk, 2 * _FEWEST_STEPS
        )
    )
    found = [
        Run(turn, [row.position for before, row in pairwise(held) if before.role != row.role == "assistant"])
        for turn, held in groupby(rows, lambda row: row.turn)
    ]
    return Runs([run for run in found if len(run.steps) >= _FEWEST_STEPS])
