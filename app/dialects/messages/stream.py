"""Building a Messages reply from its events."""

from typing import Any

from app import jsontext
from app.dialects import content
from app.dialects.base import Assembler, Dialect, Event, Reply
from app.jsontext import Json


class MessagesAssembler(Assembler):
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._blocks: dict[int | None, Json] = {}
        self._inputs: dict[int | None, str] = {}
        self._usage: Json = {}
        self._stop_reason: Any = None

    def feed(self, data: bytes) -> Event:
        event = jsontext.loads_object(data)
        index, delta = content.count_at(event, "index"), jsontext.as_object(event.get("delta"))
        match event.get("type"):
            case "content_block_delta":
                self._add(index, delta)
            case "content_block_start":
                self._blocks[index] = jsontext.as_object(event.get("content_block"))
            case "message_start":
                self._count(jsontext.as_object(event.get("message")))
            case "message_delta":
                self._count(event)
                self._stop_reason = delta.get("stop_reason")
                return Event.CLOSING
            case "message_stop":
                self.whole = True
                return Event.FINAL
            case "error":
                return Event.ERROR
            case "ping" if not self._blocks:
                return Event.PREAMBLE
        return Event.ERROR if event.get("error") else Event.OUTPUT

    def reply(self) -> Reply:
        for index, text in self._inputs.items():
            self._blocks[index]["input"] = jsontext.loads_object(jsontext.utf8(text))
        body = {
            "content": list(self._blocks.values()),
            "usage": self._usage,
            "stop_reason": self._stop_reason,
        }
        return self._dialect.reply(body)

    def _count(self, holder: Json) -> None:
        usage = jsontext.as_object(holder.get("usage"))
        self._usage |= {name: count for name, count in usage.items() if count is not None}

    def _add(self, index: int | None, delta: Json) -> None:
        block = self._blocks.setdefault(index, {})
        for key, value in delta.items():
            if key == "partial_json":
                self._inputs[index] = f"{self._inputs.get(index, '')}{value}"
            elif key == "citation":
                block["citations"] = [*(block.get("citations") or []), value]
            elif key != "type":
                block[key] = f"{block.get(key) or ''}{value}" if isinstance(value, str) else value
