"""Building a Messages reply from its events, as Anthropic's SDK does."""

import contextlib
from typing import Any

import pydantic_core

from app import jsontext
from app.dialects import content
from app.dialects.base import Dialect, Event, Reply
from app.dialects.decoding import JsonAssembler, decode_reply
from app.jsontext import Json


class MessagesAssembler(JsonAssembler):
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._blocks: list[Json] = []
        self._open: dict[int | None, Json] = {}
        """The latest block for each index. A stream may reuse an index for a later block."""
        self._inputs: dict[int | None, list[str]] = {}
        self._usage: Json = {}
        self._stop_reason: Any = None

    def feed(self, data: bytes) -> Event:
        event = self.decode(data)
        index, delta = content.count_at(event, "index"), jsontext.as_object(event.get("delta"))
        match event.get("type"):
            case "content_block_delta":
                self._add(index, delta)
            case "content_block_start":
                self._start(index, jsontext.as_object(event.get("content_block")))
            case "content_block_stop":
                self._stop(index, incomplete=bool(event.get("incomplete")))
            case "message_start":
                message = jsontext.as_object(event.get("message"))
                self._record_usage_and_stop_reason(message, message)
                for at, block in enumerate(jsontext.objects_in(message.get("content"))):
                    self._start(at, block)
                return Event.OUTPUT if self._blocks else Event.PREAMBLE
            case "message_delta":
                self._record_usage_and_stop_reason(event, delta)
                return Event.CLOSING
            case "message_stop":
                self.whole = True
                return Event.FINAL
            case kind:
                return Event.ERROR if kind == "error" or event.get("error") else Event.PREAMBLE
        return Event.OUTPUT

    def assemble(self) -> Reply:
        for index in list(self._inputs):
            self._stop(index)
        return self._dialect.reply(
            {"content": self._blocks, "usage": self._usage, "stop_reason": self._stop_reason}
        )

    def _record_usage_and_stop_reason(self, usage_holder: Json, reason_holder: Json) -> None:
        usage = jsontext.as_object(usage_holder.get("usage"))
        self._usage |= {name: count for name, count in usage.items() if count is not None}
        self._stop_reason = reason_holder.get("stop_reason") or self._stop_reason

    def _start(self, index: int | None, block: Json) -> Json:
        self._stop(index)
        self._open[index] = block
        self._blocks.append(block)
        return block

    def _add(self, index: int | None, delta: Json) -> None:
        kind = str(delta.get("type")).removesuffix("_delta")
        block = self._open[index] if index in self._open else self._start(index, {"type": kind})
        match kind:
            case "text" | "thinking":
                block[kind] = f"{block.get(kind) or ''}{delta.get(kind) or ''}"
            case "input_json":
                self._inputs.setdefault(index, []).append(str(delta.get("partial_json") or ""))
            case "citations":
                block["citations"] = [*jsontext.objects_in(block.get("citations")), delta.get("citation")]
            case "signature" | "compaction":
                block |= {name: value for name, value in delta.items() if name != "type"}

    def _stop(self, index: int | None, incomplete: bool = False) -> None:
        text = "".join(self._inputs.pop(index, ()))
        if incomplete:
            dropped = self._open.pop(index, None)
            self._blocks = [block for block in self._blocks if block is not dropped]
        elif text:
            self._open[index]["input"] = _input_in(jsontext.utf8(text))


def _input_in(text: bytes) -> Json:
    """Decode a call's input. If the JSON was cut off, keep the members that are complete."""
    if (whole := decode_reply(text)) is not None:
        return whole
    with contextlib.suppress(ValueError):
        return jsontext.as_object(pydantic_core.from_json(text, allow_partial=True, allow_inf_nan=False))
    return {}
