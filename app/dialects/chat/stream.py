"""Building a Chat Completions reply from its chunks. Only the first choice is kept."""

from typing import Any

from app import jsontext
from app.dialects.base import Event, Reply
from app.dialects.chat.reply import reply_from
from app.dialects.content import count_at
from app.dialects.decoding import JsonAssembler
from app.jsontext import Json

# A provider may repeat these in every chunk. Any other string comes in pieces.
_LABELS = {"role", "type", "id", "name", "format", "channel", "signature", "thought_signature"}


class ChatAssembler(JsonAssembler):
    def __init__(self, usage_unasked: bool) -> None:
        self._usage_unasked = usage_unasked
        self._message: Json = {"role": "assistant", "content": None}
        self._text: list[str] = []
        self._calls: list[Json] = []
        self._call_at: dict[str, Json] = {}
        self._finished: dict[int, Any] = {}
        """Each choice's `finish_reason`, so far."""
        self._usage: Any = None

    def feed(self, data: bytes) -> Event:
        if data == b"[DONE]":
            self.whole = True
            return Event.FINAL
        chunk = self.decode(data)
        if chunk.get("error") or chunk.get("object") == "error":
            return Event.ERROR
        # Some providers repeat a running total, so the last report counts.
        if usage := chunk.get("usage") or (
            "x_groq" in chunk and jsontext.as_object(chunk["x_groq"]).get("usage")
        ):
            self._usage = usage
        choices = jsontext.objects_in(chunk.get("choices"))
        if not choices:
            if usage and self._usage_unasked:
                return Event.UNASKED
            return Event.CLOSING if self.whole else Event.PREAMBLE
        event = Event.PREAMBLE
        for choice in choices:
            finish_reason, delta = choice.get("finish_reason"), jsontext.as_object(choice.get("delta"))
            if finish_reason == "error":
                return Event.ERROR
            index = count_at(choice, "index") or 0
            self._finished[index] = self._finished.get(index) or finish_reason
            if delta.get("content") or any(value for name, value in delta.items() if name != "role"):
                event = Event.OUTPUT
            if not index:
                self._add(delta)
                self._usage = choice.get("usage") or self._usage
        self.whole = all(self._finished.values())
        return Event.CLOSING if self.whole else event

    def assemble(self) -> Reply:
        self._flush_text()
        message = {**self._message, "tool_calls": self._calls} if self._calls else self._message
        return reply_from(message, self._finished.get(0), self._usage)

    def _add(self, delta: Json) -> None:
        for key, value in delta.items():
            if key == "content" and isinstance(value, str):
                self._text.append(value)
            elif key == "tool_calls":
                for call in jsontext.objects_in(value):
                    self._add_call(call)
            elif key == "content" and value:
                self._flush_text()
                self._message["content"] = _joined(self._blocks(), jsontext.objects_in(value))
            else:
                _merge(self._message, {key: value})

    def _blocks(self) -> list[Any]:
        content = self._message["content"]
        return (
            content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []
        )

    def _flush_text(self) -> None:
        text, self._text = "".join(self._text), []
        if text and isinstance(self._message["content"], list):
            _joined(self._message["content"], [{"type": "text", "text": text}])
        elif text:
            self._message["content"] = text

    def _add_call(self, delta: Json) -> None:
        """Add to a call. Some providers omit the index or always give 0, so a new id is a new call."""
        index = str(delta.pop("index", None))
        call = self._call_at.get(index)
        if call is None and index == "None" and self._calls:
            call = self._calls[-1]
        if call is None or (delta.get("id") and call.get("id") not in (None, "", delta["id"])):
            call = self._call_at[index] = {}
            self._calls.append(call)
        _merge(call, delta)
        if "function" in call:
            call.setdefault("type", "function")


def _merge(target: Json, delta: Json) -> None:
    """Merge a delta into `target` in place. Strings are concatenated, except for those in `_LABELS`."""
    for key, value in delta.items():
        known = target.get(key)
        if value is None:
            continue
        if isinstance(value, dict):
            target[key] = known = jsontext.as_object(known)
            _merge(known, value)
        elif isinstance(value, list):
            target[key] = _joined(known if isinstance(known, list) else [], value)
        elif isinstance(value, str) and isinstance(known, str):
            target[key] = (known or value) if key in _LABELS else known + value
        else:
            target[key] = value


def _joined(items: list[Any], more: list[Any]) -> list[Any]:
    """Append items, merging consecutive pieces of one text block. Encrypted entries stay apart."""
    for item in more:
        last, piece = jsontext.as_object(items[-1] if items else None), jsontext.as_object(item)
        textual = piece.get("type") in ("text", "thinking", "reasoning.text", "reasoning.summary")
        if textual and (last.get("type"), last.get("index")) == (piece["type"], piece.get("index")):
            _merge(last, piece)
        else:
            items.append(item)
    return items
