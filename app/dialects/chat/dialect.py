"""Reading and shortening Chat Completions messages."""

from collections.abc import Iterable

from app import jsontext
from app.core.history.message import ParsedMessage, Part, Role
from app.core.planning.reducers.base import Rewrite
from app.dialects import content
from app.dialects.base import Assembler, Dialect, Fields, Malformed, Reply, member
from app.dialects.chat.reply import chat_reply
from app.dialects.chat.stream import ChatAssembler
from app.errors import CutlineError
from app.jsontext import Encoded, Json

_ROLES: dict[str, Role] = {**content.ROLES, "tool": "tool", "function": "tool"}
# Where a call of each type keeps its arguments.
_ARGUMENTS = {"function": "arguments", "custom": "input"}


class Chat(Dialect):
    api = "chat"
    path = "chat/completions"
    cap_fields = ("max_completion_tokens", "max_tokens")

    def parse(self, message: Json) -> ParsedMessage:
        role = _ROLES.get(content.text_at(message, "role"))
        if role is None:
            raise Malformed(".role", f"must be one of {', '.join(_ROLES)}")
        if role == "tool":
            return ParsedMessage(
                self.api,
                message,
                role,
                [content.read_result(message, "content", content.text_at(message, "tool_call_id"))],
            )
        parts = content.read_content(message)
        if role == "assistant":
            thought = message.get("reasoning_content") or message.get("reasoning")
            if thought and isinstance(thought, str):
                parts.insert(0, Part("reasoning", thought, sealed=bool(message.get("reasoning_details"))))
            if refusal := content.text_at(message, "refusal"):
                parts.append(Part("text", refusal))
            calls = content.objects_at(message, "tool_calls")
            if message.get("function_call"):
                calls = [*calls, {"function": message["function_call"]}]
            read = [_read_call(call, f".tool_calls[{index}]") for index, call in enumerate(calls)]
            # Some servers fill in a blank call where there is none.
            parts += [call for call in read if call.name or call.text or call.call_id]
        return ParsedMessage(self.api, message, role, parts)

    def with_outputs(self, message: Json, rewrite: Rewrite) -> Json:
        if message["role"] == "user":
            return content.with_attachments(message, rewrite, self.text_part)
        return content.with_result(message, "content", message.get("tool_call_id"), rewrite)

    def say_among(self, text: str, others: Iterable[Encoded]) -> Json:
        """Build a made-up reply. DeepSeek refuses one that lacks `reasoning_content` if others have it."""
        thinks = any(b'"reasoning_content"' in bytes(body) for body in others)
        return self.say("assistant", text) | ({"reasoning_content": ""} if thinks else {})

    def with_arguments(self, message: Json, rewrite: Rewrite) -> Json:
        def shorten(target: Json, key: str) -> Json:
            if isinstance(value := target.get(key), dict):
                return {
                    **target,
                    key: jsontext.loads(jsontext.utf8(content.rewritten_arguments(value, rewrite))),
                }
            return {**target, key: content.rewritten_arguments(value, rewrite)} if value else target

        if message.get("function_call"):
            message = {**message, "function_call": shorten(message["function_call"], "arguments")}
        if not message.get("tool_calls"):
            return message
        calls = [
            {**call, **{kind: shorten(call[kind], key) for kind, key in _ARGUMENTS.items() if call.get(kind)}}
            for call in message["tool_calls"]
        ]
        return {**message, "tool_calls": calls}

    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        """Replace a reply's reasoning. Its field stays, since DeepSeek refuses a reply that lacks it."""
        names = [name for name in ("reasoning_content", "reasoning") if isinstance(message.get(name), str)]
        fields = {name: rewrite(Part("reasoning", message[name])) for name in names}
        return {**content.with_thinking(message, rewrite), **fields}

    def reply(self, body: Json) -> Reply:
        return chat_reply(body)

    def assembler(self, usage_unasked: bool) -> Assembler:
        return ChatAssembler(usage_unasked)

    def asking_for_usage(self, fields: Fields) -> Fields:
        options = jsontext.as_object(member(fields, "stream_options"))
        if options.get("include_usage"):
            return {}
        return {"stream_options": jsontext.dumps({**options, "include_usage": True})}

    def error_event(self, error: CutlineError) -> bytes:
        return b"data: %b\n\n" % jsontext.dumps(self.error_body(error))


def _read_call(call: Json, where: str) -> Part:
    kind = "custom" if call.get("custom") else "function"
    if any(not isinstance(call.get(name) or {}, dict) for name in _ARGUMENTS):
        raise Malformed(f"{where}.{kind}", "must be an object")
    target = call.get(kind) or {}
    arguments = content.arguments_text(target.get(_ARGUMENTS[kind]))
    name = content.text_at(target, "name", f"{where}.{kind}")
    return Part("call", arguments, name, content.text_at(call, "id", where))
