"""A message as the core sees it, whichever API it came in."""

import re
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from app import jsontext
from app.core.refs import ref_to
from app.core.shortening import BULKY_CHARACTERS, CLEARED_TOKENS, shortened_arguments
from app.core.tokens import MEDIA_TOKENS, MESSAGE_TOKENS, estimate
from app.jsontext import Json

Api = Literal["chat", "responses", "messages"]
Role = Literal["user", "assistant", "tool", "system"]
Kind = Literal["text", "media", "call", "result", "reasoning", "other"]

_ANY_REF = ref_to("0a" * 16)
_INLINE_REASONING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL)


class Part(Struct, frozen=True):
    """A piece of a message: some text, an attachment, a call, a result or reasoning."""

    kind: Kind
    text: str
    name: str | None = None
    call_id: str | None = None
    source: str = ""
    """A URL, encoded data or a signature, which distinguishes parts whose text is the same."""
    media: int = 0
    """How many images and files it holds."""
    loads: tuple[str, ...] = ()
    """The deferred tools that a result loads."""
    running: bool = False
    """Whether this result only says that its call is still running. The real result comes later."""
    failed: bool = False
    """Whether the client has marked this result as an error."""
    sealed: bool = False
    """Whether the provider reads this reasoning from an encrypted or stored copy.

    Removing the text of such reasoning saves no tokens.
    """

    @property
    def tokens(self) -> int:
        framing = MESSAGE_TOKENS + estimate(self.name) if self.name else 0
        return estimate(self.text) + self.media * MEDIA_TOKENS + framing

    @property
    def argument_tokens(self) -> int:
        """The tokens that shortening its arguments would save, if it is a call."""
        if self.kind != "call" or len(self.text) <= BULKY_CHARACTERS:
            return 0
        return max(estimate(self.text) - estimate(shortened_arguments(self.text, _ANY_REF)), 0)


class ParsedMessage(Struct, frozen=True):
    """One message, as its dialect reads it. Any message that carries tool results has the role `tool`."""

    api: Api
    json: Json
    role: Role
    parts: list[Part]
    lasting: bool = False
    """Whether it holds a provider's own compaction, which replaces history that Cutline does not have."""
    directives: tuple[str, ...] = ()
    """The names of the tools and settings that it changes from this point on."""

    def has(self, kind: Kind) -> bool:
        return kind in [part.kind for part in self.parts]

    @property
    def text(self) -> str:
        """The words alone, without calls, results or reasoning."""
        text = "\n".join([part.text for part in self.parts if part.kind == "text"])
        return _INLINE_REASONING.sub("", text).strip() if self.role == "assistant" else text

    @property
    def transcript(self) -> str:
        """The message as readable text, with its calls and results, for a summarizer, search or quotation."""
        return self.written_out(unescaped)

    def written_out(self, show_arguments: Callable[[str], str]) -> str:
        """Return the text, calls, results and attachments, a line for each."""
        lines = [self.text]
        for part in self.parts:
            if part.kind == "call":
                lines.append(f"[call {part.name}] {show_arguments(part.text)}")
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
        """The tokens that clearing its tool results and attachments would save."""
        outputs = [part for part in self.parts if part.kind in ("result", "media")]
        return sum([max(part.tokens - CLEARED_TOKENS, 0) for part in outputs])

    @property
    def argument_tokens(self) -> int:
        """The tokens that shortening its calls' arguments would save."""
        return sum([part.argument_tokens for part in self.parts])


def unescaped(arguments: str) -> str:
    """Undo the escapes in a call's arguments. Those that are not JSON are plain text already."""
    if "\\" not in arguments:
        return arguments
    try:
        return _without_escapes(jsontext.loads(jsontext.utf8(arguments)))
    except (ValueError, RecursionError):
        return arguments


def _without_escapes(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join([f'"{name}": {_without_escapes(item)}' for name, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_without_escapes, value)) + "]"
    if isinstance(value, str):
        # Some tools take JSON inside a string, which is then escaped twice.
        return '"' + (unescaped(value) if value.startswith(("{", "[")) else value) + '"'
    return jsontext.dumps(value).decode()
