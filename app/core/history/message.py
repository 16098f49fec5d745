"""A message as the core sees it, whichever API it came in."""

import re
from typing import Literal

from msgspec import Struct

from app.core.shortening import BULKY_CHARACTERS, CLEARED_TOKENS, shortened_arguments
from app.core.tokens import MEDIA_TOKENS, MESSAGE_TOKENS, estimate
from app.jsontext import Json

Api = Literal["chat", "responses", "messages"]
Role = Literal["user", "assistant", "tool", "system"]
Kind = Literal["text", "media", "call", "result", "reasoning", "other"]

_INLINE_REASONING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL)


class Part(Struct, frozen=True):
    """A piece of a message: some text, an attachment, a call, a result or reasoning."""

    kind: Kind
    text: str
    name: str | None = None
    call_id: str | None = None
    source: str = ""
    """What tells it from others when its text does not: a URL, encoded data, a signature."""
    media: int = 0
    """How many images and files it holds."""

    @property
    def tokens(self) -> int:
        framing = MESSAGE_TOKENS + estimate(self.name) if self.name else 0
        return estimate(self.text) + self.media * MEDIA_TOKENS + framing


class ParsedMessage(Struct, frozen=True):
    """One message, as its dialect reads it. Any message that carries tool results has the role `tool`."""

    api: Api
    json: Json
    role: Role
    parts: list[Part]
    lasting: bool = False
    """It holds a provider's own compaction, which stands for history that we do not have."""
    item_id: str | None = None

    def has(self, kind: Kind) -> bool:
        return any(part.kind == kind for part in self.parts)

    @property
    def text(self) -> str:
        """The words alone, without calls, results or reasoning."""
        text = "\n".join([part.text for part in self.parts if part.kind == "text"])
        return _INLINE_REASONING.sub("", text).strip() if self.role == "assistant" else text

    @property
    def transcript(self) -> str:
        """All that was said and done, for a summarizer, a search or a quotation."""
        lines = [self.text]
        for part in self.parts:
            if part.kind == "call":
                lines.append(f"[call {part.name}] {part.text}")
            elif part.kind == "media":
                lines.append(f"[{part.text}]")
            elif part.kind in ("result", "other"):
                lines.append(part.text)
        return "\n".join(filter(None, lines))

    @property
    def tokens(self) -> int:
        return MESSAGE_TOKENS + sum([part.tokens for part in self.parts])

    @property
    def output_tokens(self) -> int:
        """What clearing its tool outputs, or the media that stand for them, would save."""
        outputs = [part for part in self.parts if part.kind in ("result", "media")]
        return sum([max(part.tokens - CLEARED_TOKENS, 0) for part in outputs])

    @property
    def argument_tokens(self) -> int:
        """What shortening its calls' arguments would save."""
        bulky = [
            part.text for part in self.parts if part.kind == "call" and len(part.text) > BULKY_CHARACTERS
        ]
        return sum([max(estimate(text) - estimate(shortened_arguments(text)), 0) for text in bulky])
