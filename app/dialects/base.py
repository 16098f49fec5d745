"""Defines the interface that each API's dialect implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from itertools import takewhile
from typing import Any

from app import jsontext
from app.core.history.message import Api, ParsedMessage, Part
from app.core.planning.reducers.base import Rewrite
from app.core.tokens import ReportedUsage
from app.errors import CutlineError
from app.jsontext import Encoded, Json

Fields = Mapping[str, Encoded]
"""A request's top-level members, still encoded."""

_LARGEST_CACHED_BYTES = 8000
_ALWAYS_FIRST = ("compaction", "tool_result")


class Malformed(Exception):
    """A message has the wrong shape. `where` is the path to the fault inside it."""

    def __init__(self, where: str, problem: str) -> None:
        self.where, self.problem = where, problem


@dataclass(slots=True)
class Reply:
    """What the model answered."""

    messages: list[Json] = field(default_factory=list)
    usage: ReportedUsage = field(default_factory=ReportedUsage)
    id: str | None = None
    cut_off: bool = False
    """Whether a length limit or a content filter ended it before the model had finished."""


class Event(Enum):
    """What a stream's event means for the relay."""

    PREAMBLE = auto()
    """It comes before any output, so the request may yet be refused and retried."""
    OUTPUT = auto()
    CLOSING = auto()
    """It tells the client that the reply is over, so it waits until the reply is stored."""
    FINAL = auto()
    """It is the stream's last event. Like a closing one, it waits until the reply is stored."""
    UNASKED = auto()
    """It only reports usage that Cutline asked for and the client did not, so it is not relayed."""
    ERROR = auto()


class Assembler(ABC):
    """Builds a reply from the events of its stream."""

    whole = False
    """Whether the stream has said that the reply is over."""

    @abstractmethod
    def feed(self, data: bytes) -> Event:
        """Add one event's data to the reply, and return what kind of event it is."""

    @abstractmethod
    def reply(self) -> Reply:
        """Return the reply that the events so far make up."""


class Dialect(ABC):
    """Reads and shortens the messages of one API."""

    api: Api
    path: str
    messages_field = "messages"
    instructions_field: str | None = None
    cap_fields: tuple[str, ...]
    """The request fields that limit the reply's length, in order of precedence."""
    signs_thinking = False
    """Whether the API signs reasoning over all that came before it."""
    refuses_empty_replies = False
    places_system = False
    """Whether a `system` message must follow a user message, and either precede a reply or come last."""
    takes_cache_marks = False
    """Whether it takes Anthropic's cache marks. The other APIs take OpenAI's breakpoints, on some models."""

    @abstractmethod
    def parse(self, message: Json) -> ParsedMessage:
        """Classify a message's role and parts. Raises Malformed."""

    def parse_encoded(self, body: Encoded) -> ParsedMessage:
        """Parse a message that has been accepted already. One that the client has removed has no parts."""
        if not body:
            return ParsedMessage(self.api, {}, "system", [])
        if len(body) > _LARGEST_CACHED_BYTES:
            return self.parse(jsontext.loads(body))
        return parse_cached(self, bytes(body))

    @abstractmethod
    def with_outputs(self, message: Json, rewrite: Rewrite) -> Json:
        """Replace a message's tool results and attachments with the text that `rewrite` returns for each."""

    @abstractmethod
    def with_arguments(self, message: Json, rewrite: Rewrite) -> Json:
        """Replace the arguments of calls."""

    @abstractmethod
    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        """Replace a reply's reasoning."""

    def with_text(self, message: Json, rewrite: Rewrite) -> Json:
        """Replace a message's own text."""

        def rewritten(holder: Json, key: str) -> Json:
            text = rewrite(Part("text", holder[key])) if isinstance(holder.get(key), str) else None
            return holder if text is None else {**holder, key: text}

        if isinstance(blocks := message.get("content"), list):
            return {**message, "content": [rewritten(block, "text") for block in blocks]}
        return rewritten(message, "content")

    @abstractmethod
    def reply(self, body: Json) -> Reply:
        """Read a reply that was not streamed. It has no messages if the body is an error."""

    @abstractmethod
    def assembler(self, usage_unasked: bool) -> Assembler:
        """Return an assembler for one stream. `usage_unasked` means that only Cutline asked for its usage."""

    def say(self, role: str, text: str) -> Json:
        """Build a message that holds plain text."""
        return {"role": role, "content": text}

    def say_among(self, text: str, others: Iterable[Encoded]) -> Json:
        """Build a made-up reply that the provider will accept alongside the real messages in `others`."""
        return self.say("assistant", text)

    def say_blocks(self, texts: Iterable[str]) -> Json:
        """Build a user message with one content block for each text."""
        return {**self.say("user", ""), "content": [self.text_part(text) for text in texts]}

    def text_part(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def with_preface(self, message: Json, text: str) -> Json:
        """Put text at the start of a message, with the same result for a string and for a text block."""
        content = message.get("content") or ""
        if isinstance(content, str):
            return {**message, "content": f"{text}\n\n{content}"}
        leading = list(takewhile(lambda block: block.get("type") in _ALWAYS_FIRST, content))
        rest = content[len(leading) :]
        if rest and rest[0].get("type") == self.text_part("")["type"]:
            first = rest.pop(0)
            prefaced = {**first, "text": f"{text}\n\n{first.get('text') or ''}"}
        else:
            prefaced = self.text_part(text)
        return {**message, "content": [*leading, prefaced, *rest]}

    def split_messages(self, value: Encoded | None) -> list[Encoded] | None:
        """Split a request's messages field into encoded messages. Return None if it is missing or invalid."""
        return None if value is None else jsontext.split_array(value)

    def asking_for_usage(self, fields: Fields) -> Fields:
        """Return the fields that make the upstream report a stream's usage."""
        return {}

    def keeps_history_upstream(self, fields: Fields) -> bool:
        """Tell whether the request depends on state that only the provider has."""
        return False

    def previous_response(self, fields: Fields) -> str | None:
        """Return the id of the earlier response that the request continues, if it names one."""
        return None

    def item_id(self, body: Encoded) -> str | None:
        """Return the id by which a later request may refer to a message."""
        return None

    def references(self, bodies: Sequence[Encoded]) -> dict[int, str]:
        """Find the items that only refer to an earlier item, and return the ids that they name, by index."""
        return {}

    def summary_request(self, model: str, prompt: str, most_tokens: int) -> Json:
        """Build a summarizer's request.

        By default it sets no limit on the reply, because providers name that field differently, and a model's
        reasoning could use the limit up.
        """
        return {"model": model, self.messages_field: [self.say("user", prompt)]}

    def error_body(self, error: CutlineError) -> Json:
        return {
            "error": {"message": error.message, "type": error.type, "param": error.param, "code": error.code}
        }

    def error_event(self, error: CutlineError) -> bytes:
        """Encode an error as a server-sent event, for a stream that has already begun."""
        return b"event: error\ndata: %b\n\n" % jsontext.dumps(self.error_body(error))


@lru_cache(maxsize=512)
def parse_cached(dialect: Dialect, body: bytes) -> ParsedMessage:
    """Parse a message once for all the steps of a request that read it. None of them may change it."""
    return dialect.parse(jsontext.loads(body))


def member(fields: Fields, name: str) -> Any:
    """Decode one of a request's fields. None if it is absent."""
    if name not in fields:
        return None
    with jsontext.reading_json():
        return jsontext.loads(fields[name])
