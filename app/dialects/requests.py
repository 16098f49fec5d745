"""Reading a request. Messages stay as the client encoded them, and go upstream that way."""

import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import xxhash
from cachetools import LRUCache, cached
from msgspec import Struct

from app import jsontext
from app.core.history.message import ParsedMessage
from app.core.tokens import MESSAGE_TOKENS, estimate
from app.dialects.base import Dialect, Fields, Malformed, member
from app.dialects.content import count_at, strings_in
from app.errors import Invalid
from app.jsontext import DEEPEST_NESTING, Encoded, reading_json

T = TypeVar("T")

SEED = secrets.randbits(64)
"""Seeds the digests that serve as cache keys, so that no caller can make two of them collide."""
_LONGEST_MODEL = 500
# Below this, splitting a body in two passes is the quicker way.
_FEW_BYTES = 10_000


class Instructions(Struct, frozen=True):
    """The system prompt: a top-level field, leading system messages, or both. It belongs to no turn."""

    field: Encoded | None = None
    """The top-level `system` or `instructions`."""
    messages: Sequence[Encoded] = ()

    def __bool__(self) -> bool:
        return self.field is not None or bool(self.messages)

    def encoded(self) -> bytes:
        """Encode the instructions as one JSON array, with the field first. `decode` is the inverse."""
        return jsontext.join_array([b"null" if self.field is None else self.field, *self.messages])

    @classmethod
    def decode(cls, data: bytes) -> "Instructions":
        field, *messages = jsontext.split_array(data) or [b"null"]
        return cls(None if bytes(field) == b"null" else field, messages)

    @property
    def field_value(self) -> Any:
        return None if self.field is None else jsontext.loads(self.field)

    def texts(self) -> list[str]:
        """Return the text of each block."""
        contents = [self.field_value, *(jsontext.loads(message).get("content") for message in self.messages)]
        blocks = [block for each in contents for block in (each if isinstance(each, list) else [each])]
        return [
            text
            for block in blocks
            if (text := "\n".join(strings_in(jsontext.as_object(block).get("text", block))))
        ]

    def digest(self, dialect: Dialect) -> str:
        """Return a hash for detecting that the instructions have changed."""
        return digest_of(self.encoded(), by_meaning=dialect.signs_thinking)

    def tokens(self) -> int:
        pieces = [*self.messages] if self.field is None else [self.field, *self.messages]
        return sum(map(_instruction_tokens, pieces))


@dataclass(slots=True)
class RequestBody:
    """A chat request's body, split into its fields and messages."""

    dialect: Dialect
    fields: Fields
    model: str
    stream: bool
    reply_cap: int | None
    user: str
    """The end user that the request names, or an empty string."""
    session_id: str | None
    """A conversation id in the body, where LiteLLM's clients put it."""
    tool_tokens: int
    instructions: Instructions
    bodies: list[Encoded]
    """The messages after the instructions."""
    user_digest: str = ""

    @property
    def says_one_string(self) -> bool:
        """Whether the client sent one string in place of a list of messages, as Responses allows."""
        return jsontext.is_string(self.fields.get(self.dialect.messages_field, b""))


def read_fields(body: bytes) -> Fields:
    """Split a body into its top-level fields, without decoding them."""
    with reading_json():
        fields = jsontext.split_object(body)
    if fields is None:
        raise Invalid("body", "must be a JSON object")
    return fields


def read_model(fields: Fields) -> str:
    model = member(fields, "model")
    if not isinstance(model, str) or not model.isprintable() or not 0 < len(model) <= _LONGEST_MODEL:
        raise Invalid("model", "must be a model's name")
    return model


def read_request(dialect: Dialect, body: bytes, most_messages: int) -> RequestBody:
    """Split and check a chat request's body. The messages after the instructions are not parsed yet."""
    with reading_json():
        split = len(body) > _FEW_BYTES and jsontext.split_with_items(body, dialect.messages_field)
        fields, messages = split or (read_fields(body), None)
        stream = member(fields, "stream")
        if stream is not None and not isinstance(stream, bool):
            raise Invalid("stream", "must be true or false")
        instructions, bodies = read_conversation(
            dialect, fields, dialect.messages_field, dialect.instructions_field, most_messages, messages
        )
        user = member(fields, "user") or member(fields, "safety_identifier")
        metadata = jsontext.as_object(member(fields, "metadata"))
        session_id = member(fields, "litellm_session_id") or metadata.get("session_id")
        tools = [fields[name] for name in ("tools", "functions", "response_format", "text") if name in fields]
        return RequestBody(
            dialect=dialect,
            fields=fields,
            model=read_model(fields),
            stream=bool(stream),
            reply_cap=next(
                filter(None, [count_at(member(fields, name)) for name in dialect.cap_fields]), None
            ),
            user=str(user or metadata.get("user_id") or ""),
            session_id=session_id if isinstance(session_id, str) else None,
            tool_tokens=sum([_schema_tokens(tool) for tool in tools]),
            instructions=instructions,
            bodies=bodies,
        )


def read_conversation(
    dialect: Dialect,
    fields: Fields,
    messages_field: str,
    instructions_field: str | None,
    most_messages: int,
    already_split: list[Encoded] | None = None,
) -> tuple[Instructions, list[Encoded]]:
    """Return a body's instructions, and the encoded messages that follow them."""
    bodies = already_split or dialect.split_messages(fields.get(messages_field))
    if bodies is None:
        raise Invalid(messages_field, "must be a list of messages")
    if len(bodies) > most_messages:
        raise Invalid(messages_field, f"holds {len(bodies)} messages; the limit is {most_messages}")
    leading = 0
    while leading < len(bodies) and jsontext.loads_object(bodies[leading]).get("role") in (
        "system",
        "developer",
    ):
        leading += 1
    if leading:
        parse_messages(dialect, bodies[:leading], 0, messages_field)
    field = None
    if instructions_field and (value := member(fields, instructions_field)) is not None:
        if not isinstance(value, str | list) or _depth(value) > DEEPEST_NESTING:
            raise Invalid(instructions_field, "must be a string or a list of text blocks")
        field = fields[instructions_field]
    return Instructions(field, bodies[:leading]), bodies[leading:]


def parse_messages(
    dialect: Dialect, bodies: Sequence[Encoded], first_index: int, field: str | None = None
) -> list[ParsedMessage]:
    """Check and parse a client's messages. An error counts them from `first_index`."""
    parsed: list[ParsedMessage] = []
    try:
        with reading_json():
            for body in bodies:
                message = jsontext.loads(body)
                if not isinstance(message, dict):
                    raise Malformed("", "must be an object")
                if _depth(message) > DEEPEST_NESTING:
                    raise Malformed("", f"is nested more than {DEEPEST_NESTING} levels deep")
                parsed.append(dialect.parse(message))
    except Malformed as fault:
        where = f"{field or dialect.messages_field}[{first_index + len(parsed)}]{fault.where}"
        raise Invalid(where, fault.problem) from None
    return parsed


def digest_of(value: Encoded, *, by_meaning: bool) -> str:
    """Hash a value. `by_meaning` ignores key order and cache marks, as a signature on thinking does."""
    return _digest_of_meaning(value) if by_meaning else xxhash.xxh3_64_hexdigest(value)


def _cached_by_digest(work: Callable[[Encoded], T]) -> Callable[[Encoded], T]:
    """Cache a result by a digest of its input, since instructions and tools come with every request."""
    return cached(LRUCache(1024), lambda value: xxhash.xxh3_128_digest(value, SEED), threading.Lock())(work)


@_cached_by_digest
def _digest_of_meaning(value: Encoded) -> str:
    with reading_json():
        return xxhash.xxh3_64_hexdigest(jsontext.dumps(strings_in(jsontext.loads(value))))


@_cached_by_digest
def _instruction_tokens(piece: Encoded) -> int:
    return MESSAGE_TOKENS + estimate(" ".join(strings_in(_without_deferred(piece))))


@_cached_by_digest
def _schema_tokens(schema: Encoded) -> int:
    """Estimate a schema. Keys and braces count, though providers write them more tersely than JSON does."""
    value = jsontext.loads(schema)
    return int(
        0.8
        * estimate(
            jsontext.dumps(_loaded_tools(value) if b"defer_loading" in bytes(schema) else value).decode()
        )
    )


def _loaded_tools(tools: Any) -> Any:
    """Leave out the deferred tools, which take no room until they are loaded."""
    if not isinstance(tools, list):
        return tools
    present = [tool for tool in jsontext.objects_in(tools) if not tool.get("defer_loading")]
    return [{**tool, "tools": _loaded_tools(tool["tools"])} if "tools" in tool else tool for tool in present]


def _without_deferred(piece: Encoded) -> Any:
    value = jsontext.loads(piece)
    return (
        {**value, "tools": _loaded_tools(value["tools"])}
        if isinstance(value, dict) and "tools" in value
        else value
    )


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [
        child
        for holder in level
        for child in (holder.values() if isinstance(holder, dict) else holder)
        if isinstance(child, dict | list)
    ]:
        depth += 1
    return depth + 1
