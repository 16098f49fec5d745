"""What the core needs to know of a client: which text is the client's own, and which of that stands."""

import re
from collections.abc import Iterator
from typing import Literal

from app.core.history.message import ParsedMessage

SideKind = Literal["title", "suggestion", "question", "summary", "warm_up", "other"]


class Client:
    """Any client. A known one overrides what is peculiar to it."""

    name: str | None = None
    coding_agent = False
    makes_up_turns = False
    own_text: re.Pattern[str] | None = None
    """Matches each block that the client writes into a user message."""
    opening_block: str | None = None
    """How the blocks start that stand even without a name, in the message that opens the context."""

    def names(self, block: str) -> tuple[str, ...]:
        """Name what one of its own blocks governs. With no name, the block is a one-off notice."""
        return ()

    def opens_context(self, message: ParsedMessage, turn: int) -> bool:
        """Tell the user message in which the client sets out its context."""
        return False

    def system_names(self, message: ParsedMessage) -> tuple[str, ...]:
        """Name what a `system` message among the turns governs."""
        return ()

    def made_up(self, message: ParsedMessage) -> str | None:
        """Name a user message that the client made up, along with the reply after it."""
        return None

    def begins_chapter(self, message: ParsedMessage) -> bool:
        """Tell the message that stands for a history which the client has compacted."""
        return False

    def standing_blocks(self, message: ParsedMessage, turn: int) -> Iterator[tuple[tuple[str, ...], str]]:
        """Give each block of a user message that is standing context, with its names."""
        if not self.own_text:
            return
        opens = self.opens_context(message, turn)
        texts = [part.text for part in message.parts if part.kind == "text"]
        for number, block in enumerate(found[0] for text in texts for found in self.own_text.finditer(text)):
            if names := self.names(block):
                yield names, block
            elif opens and self.opening_block and block.startswith(self.opening_block):
                yield (f"opening {turn} {number}",), block

    def words(self, message: ParsedMessage) -> str:
        """Give the user's words in a message: its text, less what the client wrote."""
        if message.role not in ("user", "tool") or self.made_up(message):
            return ""
        if not self.own_text:
            return message.text
        texts = [self.own_text.sub("", part.text).strip() for part in message.parts if part.kind == "text"]
        return "\n".join(filter(None, texts))


ANY_CLIENT = Client()
