"""What every API has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from app import jsontext
from app.core.messages import Reading
from app.core.tokens import Measured
from app.errors import CutlineError
from app.jsontext import Encoded, Json
from app.views import Api

Fields = Mapping[str, Encoded]
"""A request's top-level members, still encoded."""
Rewrite = Callable[[str], str]


class Malformed(Exception):
    """A message has the wrong shape. `where` is the path to the fault inside it."""

    def __init__(self, where: str, problem: str) -> None:
        self.where, self.problem = where, problem


@dataclass(slots=True)
class Reply:
    messages: list[Json] = field(default_factory=list)
    usage: Measured = field(default_factory=Measured)
    id: str | None = None
    cut_off: bool = False
    """It ended at a length limit or a filter, not of its own accord."""


class Event(Enum):
    """What a stream's event means for the relay."""

    PREAMBLE = auto()
    """It comes before any output, so the request may yet be refused and retried."""
    OUTPUT = auto()
    CLOSING = auto()
    """It tells the client that the reply is over, so it waits until the reply is stored."""
    FINAL = auto()
    UNASKED = auto()
    """It answers something that Cutline asked for and the client did not."""
    ERROR = auto()


class Assembler(ABC):
    """Builds a reply from the events of its stream."""

    whole = False
    """Whether the stream has said that the reply is over."""

    @abstractmethod
    def feed(self, data: bytes) -> Event: ...

    @abstractmethod
    def reply(self) -> Reply: ...


class Dialect(ABC):
    api: Api
    path: str
    messages_field = "messages"
    instructions_field: str | None = None
    cap_fields: tuple[str, ...]
    signs_thinking = False
    refuses_empty_replies = False

    @abstractmethod
    def read(self, message: Json) -> Reading:
        """Raises Malformed."""

    def read_encoded(self, body: Encoded) -> Reading:
        """For a message that has been accepted already."""
        return self.read(jsontext.loads(body))

    @abstractmethod
    def with_results(self, message: Json, rewrite: Rewrite) -> Json:
        """The message with each tool output, media included, replaced by a rewriting of its text."""

    @abstractmethod
    def with_arguments(self, message: Json, rewrite: Rewrite) -> Json: ...

    @abstractmethod
    def reply(self, body: Json) -> Reply:
        """A reply that was not streamed. It has no messages if the body is an error."""

    @abstractmethod
    def assembler(self, usage_unasked: bool) -> Assembler: ...

    def say(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def text_part(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def with_preface(self, message: Json, text: str) -> Json:
        content = message.get("content") or ""
        prefaced = f"{text}\n\n{content}" if isinstance(content, str) else [self.text_part(text), *content]
        return {**message, "content": prefaced}

    def without_thinking(self, body: Encoded) -> Json | None:
        """None if the message holds no signed thinking."""
        return None

    def split_messages(self, value: Encoded | None) -> list[Encoded] | None:
        return None if value is None else jsontext.split_array(value)

    def asking_for_usage(self, fields: Fields) -> Fields:
        """Fields to add to a streamed request so that the upstream reports usage."""
        return {}

    def keeps_history_upstream(self, fields: Fields) -> bool:
        """Whether the request leans on state that only the provider has."""
        return False

    def previous_response(self, fields: Fields) -> str | None:
        return None

    def references(self, bodies: Sequence[Encoded]) -> dict[int, str]:
        """The items, by index, that only name an earlier item."""
        return {}

    def summary_request(self, model: str, prompt: str, most_tokens: int) -> Json:
        """No cap unless the API demands one: providers disagree on its name, and reasoning uses it up."""
        return {"model": model, self.messages_field: [self.say("user", prompt)]}

    def error_body(self, error: CutlineError) -> Json:
        return {
            "error": {"message": error.message, "type": error.type, "param": error.param, "code": error.code}
        }

    def error_event(self, error: CutlineError) -> bytes:
        return b"event: error\ndata: %b\n\n" % jsontext.dumps(self.error_body(error))


def member(fields: Fields, name: str) -> Any:
    if name not in fields:
        return None
    with jsontext.reading_json():
        return jsontext.loads(fields[name])
