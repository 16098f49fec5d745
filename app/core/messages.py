"""A message as the core sees it, whichever API it came in."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from app import jsontext
from app.core.shortening import BULKY_CHARACTERS, CLEARED_TOKENS, shortened_arguments
from app.core.tokens import MEDIA_TOKENS, MESSAGE_TOKENS, estimate

Role = Literal["user", "assistant", "tool", "system"]
Kind = Literal["text", "media", "call", "result", "reasoning", "other"]

_INLINE_REASONING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL)


class Part(Struct, frozen=True):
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


class Reading(Struct, frozen=True):
    """A dialect's account of one message. Any message that carries tool results has the role `tool`."""

    role: Role
    parts: list[Part]
    lasting: bool = False
    """It holds a provider's own compaction, which stands for history that we do not have."""
    item_id: str | None = None

    def has(self, kind: Kind) -> bool:
        return any(part.kind == kind for part in self.parts)

    @property
    def only_reasoning(self) -> bool:
        return bool(self.parts) and all(part.kind == "reasoning" for part in self.parts)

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

    def meaning(self) -> bytes:
        """A digest that survives what clients do to a message that they send back.

        They drop reasoning and cache marks, trim replies, re-serialise arguments, and swap strings for parts.
        """
        said = "".join([part.text for part in self.parts if part.kind == "text"])
        fields = [self.role, _INLINE_REASONING.sub("", said).strip() if self.role == "assistant" else said]
        for part in self.parts:
            if part.kind == "call":
                fields += ["call", part.call_id or "", part.name or "", _canonical(part.text)]
            elif part.kind != "text" and (part.kind != "reasoning" or self.only_reasoning):
                fields += [part.kind, part.call_id or "", part.text, part.source]
        return hashlib.sha256(jsontext.dumps(fields)).digest()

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


def same_turn(stored: Sequence[Reading], resent: Sequence[Reading]) -> bool:
    """Whether two turns differ only by reasoning, or by text that was added to the stored user message."""

    def done(turn: Sequence[Reading]) -> list[bytes]:
        acts = [
            each for each in turn if each.role == "tool" or (each.role == "assistant" and each.transcript)
        ]
        return [each.meaning() for each in acts]

    def media(turn: Sequence[Reading]) -> list[str]:
        return [part.source for each in turn for part in each.parts if part.kind == "media"]

    asked = "\n".join([each.text for each in stored if each.role == "user"])
    contained = all(each.text.strip() in asked for each in resent if each.role == "user")
    return contained and done(stored) == done(resent) and media(stored) == media(resent)


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments
