"""Anthropic's Messages."""

from typing import Any

from app import jsontext
from app.core.messages import Part, Reading
from app.core.tokens import Measured
from app.dialects import content
from app.dialects.base import Assembler, Dialect, Event, Fields, Malformed, Reply, Rewrite, member
from app.errors import CutlineError
from app.jsontext import Encoded, Json

_SIGNED = ("thinking", "redacted_thinking")


class Messages(Dialect):
    api = "messages"
    path = "messages"
    instructions_field = "system"
    cap_fields = ("max_tokens",)
    signs_thinking = True
    refuses_empty_replies = True

    def read(self, message: Json) -> Reading:
        role = message.get("role")
        if role not in ("user", "assistant", "system"):
            raise Malformed(".role", "must be one of user, assistant, system")
        parts = content.read_content(message, read=_read_block)
        if role == "user" and any(part.kind == "result" for part in parts):
            return Reading("tool", parts)
        lasting = any(
            block.get("type") == "compaction" for block in jsontext.objects_in(message.get("content"))
        )
        return Reading(role, parts, lasting)

    def with_results(self, message: Json, rewrite: Rewrite) -> Json:
        blocks = [
            content.with_result(block, "content", rewrite) if block.get("type") == "tool_result" else block
            for block in content.without_media(message["content"], self.text_part)
        ]
        return {**message, "content": blocks}

    def with_arguments(self, message: Json, rewrite: Rewrite) -> Json:
        def shorten(block: Json) -> Json:
            if block.get("type") != "tool_use" or not isinstance(block.get("input"), dict):
                return block
            return {
                **block,
                "input": jsontext.loads(rewrite(content.arguments_text(block["input"])).encode()),
            }

        return {**message, "content": [shorten(block) for block in message["content"]]}

    def without_thinking(self, body: Encoded) -> Json | None:
        if b'thinking"' not in bytes(body):
            return None
        message = jsontext.loads(body)
        blocks = jsontext.objects_in(message.get("content"))
        rest = [block for block in blocks if block.get("type") not in _SIGNED]
        if len(rest) == len(blocks):
            return None
        # The API refuses a message with no content.
        return {**message, "content": rest or [self.text_part("[Cutline left out earlier thinking.]")]}

    def reply(self, body: Json) -> Reply:
        if not isinstance(body.get("content"), list):
            return Reply()
        usage = body.get("usage")
        counts = [
            content.count_at(usage, f"{kind}input_tokens") for kind in ("", "cache_creation_", "cache_read_")
        ]
        measured = Measured(
            sum(filter(None, counts)) or None, content.count_at(usage, "output_tokens"), counts[2]
        )
        cut_off = body.get("stop_reason") in ("max_tokens", "refusal", "model_context_window_exceeded")
        return Reply([{"role": "assistant", "content": body["content"]}], measured, cut_off=cut_off)

    def assembler(self, usage_unasked: bool) -> Assembler:
        return _MessagesAssembler(self)

    def keeps_history_upstream(self, fields: Fields) -> bool:
        return member(fields, "thread") is not None

    def summary_request(self, model: str, prompt: str, most_tokens: int) -> Json:
        return {**super().summary_request(model, prompt, most_tokens), "max_tokens": most_tokens}

    def error_body(self, error: CutlineError) -> Json:
        return {"type": "error", **super().error_body(error)}


def _read_block(block: Json, where: str) -> Part:
    kind = block.get("type")
    if kind == "tool_use":
        name, call_id = content.text_at(block, "name", where), content.text_at(block, "id", where)
        return Part("call", content.arguments_text(block.get("input")), name, call_id)
    if kind == "tool_result":
        call_id = content.text_at(block, "tool_use_id", where)
        try:
            return content.read_result(block, "content", call_id)
        except Malformed as fault:
            raise Malformed(where + fault.where, fault.problem) from None
    return content.read_block(block, where)


class _MessagesAssembler(Assembler):
    def __init__(self, dialect: Messages) -> None:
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
