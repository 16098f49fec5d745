"""Formatting replies, and reading a conversation's instructions as text."""

from app import lanes
from app.dialects.requests import Instructions
from app.services.access import ConversationRef
from app.services.runtime import Runtime
from app.store import conversations
from app.views.reading import FormattedTexts, InstructionTexts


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
