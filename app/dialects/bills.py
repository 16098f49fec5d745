"""Collecting what a reply says about its price, on any route and whether or not the reply is whole."""

import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from app.core.history.message import Api
from app.core.tokens import ReportedUsage, estimate
from app.dialects import usage
from app.dialects.base import Fields, member
from app.dialects.decoding import decode_reply
from app.jsontext import Json, as_object, objects_in

Route = Api | Literal["embeddings", "images", "audio", "other"]

_SERVICE_FIELDS = ("service_tier", "speed")
OUTPUT_FIELDS = ("choices", "content", "output", "delta")
_NOT_OUTPUT = {
    "type",
    "role",
    "id",
    "call_id",
    "status",
    "finish_reason",
    "logprobs",
    "signature",
    "encrypted_content",
}
_LONGEST_NAME = 256
# This matches only a real JSON key, since inside a string the quotes would be escaped.
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')
# OpenAI bills these by the call, and counts them nowhere in the usage. The names are genai-prices'.
_BILLED_ITEMS = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}


def _new_id() -> int:
    """Return the time in microseconds followed by random bits, so that an index of ids grows at its end."""
    return time.time_ns() // 1000 << 11 | random.getrandbits(11)


class Bill(Struct, omit_defaults=True):
    """All that the price of one upstream call depends on. It holds no text, and may be stored as JSON."""

    route: Route
    upstream: str
    model: str
    """The model that was asked for."""
    moment: float = field(default_factory=time.time)
    id: int = field(default_factory=_new_id)
    is_summary: bool = False
    served_by: str = ""
    """The model that the reply names."""
    service: dict[str, str] = field(default_factory=dict)
    """The tier and speed that the reply names, or else those that were asked for."""
    usage: Json = field(default_factory=dict)
    """The `usage` object as the upstream wrote it."""
    tool_calls: dict[str, int] = field(default_factory=dict)
    """The number of calls to the provider's own tools, by the unit that they are billed in."""
    estimate: ReportedUsage | None = None
    """The usage to count against a spending budget if the upstream reports none.

    It is set only if a budget applies, and grows as output arrives.
    """

    def read_request(self, fields: Fields) -> None:
        """Record the tier and speed that a request asks for."""
        self._read_service({name: member(fields, name) for name in _SERVICE_FIELDS if name in fields})

    def read_event(self, data: bytes) -> None:
        """Read an event of a stream. Without an estimate, only the few that report usage are decoded."""
        if _HAS_USAGE.search(data):
            event = decode_reply(data) or {}
            self.read_reply(as_object(event.get("response") or event.get("message")) or event)
        elif self.estimate:
            self._estimate_output(decode_reply(data) or {})

    def read_reply(self, reply: Json) -> None:
        """Read a reply, or a part of one. Counts are running totals, so later ones replace earlier ones."""
        for holder in (as_object(reply.get("x_groq")), reply, *objects_in(reply.get("choices"))[:1]):
            self.usage |= {name: it for name, it in as_object(holder.get("usage")).items() if it is not None}
        self.served_by = name_in(reply.get("model")) or self.served_by
        self._estimate_output(reply)
        self._read_service(reply)
        self._read_service(self.usage)
        if items := objects_in(reply.get("output")):
            self.tool_calls = dict(Counter(filter(None, map(_billed_as, items))))

    @property
    def api(self) -> Api:
        """The API whose format the `usage` object is in."""
        if self.route in ("chat", "messages", "responses"):
            return self.route
        return "responses" if "input_tokens" in self.usage else "chat"

    @property
    def reported(self) -> ReportedUsage:
        return usage.reported(self.api, self.usage)

    @property
    def has_output(self) -> bool:
        """Whether output is reported. Anthropic counts one token even in a stream that it refuses."""
        return (self.reported.completion or 0) > 1

    def rounds(self) -> list[tuple[str, ReportedUsage]]:
        """Return the tokens of each billed round, with its model if that is not the reply's own."""
        if self.route == "embeddings" or (self.route == "other" and self.reported.completion is None):
            # These calls produce no output tokens, and some providers report only a total.
            counted = usage.reported(self.api, {"prompt_tokens": self.usage.get("total_tokens")} | self.usage)
            return [("", replace(counted, completion=0))]
        rounds = usage.billed_rounds(self.api, self.usage)
        return [("" if model == self.served_by else model, tokens) for model, tokens in rounds]

    def _estimate_output(self, holder: Json) -> None:
        if self.estimate and (text := " ".join(_output_in([holder.get(name) for name in OUTPUT_FIELDS]))):
            self.estimate = replace(
                self.estimate, completion=(self.estimate.completion or 0) + estimate(text)
            )

    def _read_service(self, holder: Json) -> None:
        for name in _SERVICE_FIELDS:
            if name in holder and (value := name_in(holder[name])):
                self.service[name] = value


def name_in(value: Any) -> str:
    """Return a value if it can be stored as the name of a model or a tier, and else an empty string."""
    return value if isinstance(value, str) and len(value) <= _LONGEST_NAME and value.isprintable() else ""


def _output_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for name, item in value.items() if name not in _NOT_OUTPUT]
    if isinstance(value, list):
        yield from (text for item in value for text in _output_in(item))
    elif isinstance(value, str):
        yield value


def _billed_as(item: Json) -> str | None:
    """Name the unit that an output item is billed in. Opening a page that a search found is free."""
    is_search = as_object(item.get("action")).get("type", "search") == "search"
    return _BILLED_ITEMS.get(str(item.get("type"))) if is_search else None
