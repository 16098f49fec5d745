"""Formatting replies, and reading a conversation's instructions as text."""

from app import workload
from app.dialects.requests import Instructions
from app.services.access import ConversationRef
from app.services.runtime import Runtime
from app.store import conversations
from app.views.reading import FormattedTexts, InstructionTexts, TextNode

_FORMAT_CHARACTER = 2000


async def format_all(texts: list[str]) -> FormattedTexts:
    def format_one(text: str) -> TextNode:
        workload.spend(len(text) * _FORMAT_CHARACTER)
        # Imported here, to keep the parser off start-up.
        from app.services.reading.markdown import formatted

        return formatted(text)

    return FormattedTexts(await workload.run_each(format_one, texts))


async def instructions_of(runtime: Runtime, ref: ConversationRef) -> InstructionTexts:
    stored = await runtime.transactions.read(
        lambda connection: conversations.instructions_of(connection, ref.find(connection).pk)
    )
    return InstructionTexts(Instructions.decode(stored).texts())
