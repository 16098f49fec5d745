"""Reading and shortening Responses items. Each input item is one message."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, json

from app import jsontext
from app.core.history.message import ParsedMessage, Part, Role
from app.core.planning.reducers.base import Rewrite
from app.dialects import content
from app.dialects.base import Assembler, Dialect, Fields, Malformed, Reply, member
from app.dialects.responses.reply import responses_reply
from app.dialects.responses.stream import ResponsesAssembler
from app.errors import CutlineError, Invalid
from app.jsontext import Encoded, Json

_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_OUTPUTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
)
_PRINTED = ("stdout", "stderr")
_REFERENCE = "item_reference"
_ROLE_OF_ITEM: dict[str, Role] = {
    "additional_tools": "system",
    "configuration_update": "system",
    "agent_message": "user",
}


class _Head(Struct):
    """The fields that tell a reference from an item. A reference may leave out its type."""

    id: Any = None
    role: Any = None
    type: Any = None


_HEAD = json.Decoder(_Head)


class Responses(Dialect):
    api = "responses"
    path = "responses"
    messages_field = "input"
    instructions_field = "instructions"
    cap_fields = ("max_output_tokens",)

    def parse(self, message: Json) -> ParsedMessage:
        kind = content.text_at(message, "type") or "message"
        call_id = content.text_at(message, "call_id")
        role: Role = "assistant"
        if kind == "message":
            if content.text_at(message, "role") not in content.ROLES:
                raise Malformed(".role", f"must be one of {', '.join(content.ROLES)}")
            role, parts = content.ROLES[message["role"]], content.read_content(message)
        elif kind in _ARGUMENTS:
            arguments = content.arguments_text(message.get(_ARGUMENTS[kind]))
            parts = [Part("call", arguments, content.text_at(message, "name"), call_id)]
        elif kind in _OUTPUTS:
            role, parts = "tool", [content.read_result(message, "output", call_id)]
        elif kind == "shell_call_output":
            streams = jsontext.objects_in(message.get("output"))
            printed = "\n".join(str(each[name]) for each in streams for name in _PRINTED if each.get(name))
            failed = any(jsontext.as_object(each.get("outcome")).get("exit_code") for each in streams)
            role, parts = "tool", [Part("result", printed, call_id=call_id, failed=failed)]
        elif kind == "reasoning":
            pieces = jsontext.objects_in(message.get("summary")) + jsontext.objects_in(message.get("content"))
            thought = "\n".join(str(piece.get("text", "")) for piece in pieces)
            encrypted = content.text_at(message, "encrypted_content")
            sealed = bool(encrypted) or not message.get("content")
            parts = [Part("reasoning", thought, source=encrypted, sealed=sealed)]
        else:
            # Other built-in tools have outputs of their own shapes, which stay paired and unchanged.
            parts = [content.opaque(message)]
            if kind in _ROLE_OF_ITEM:
                role = _ROLE_OF_ITEM[kind]
            elif kind.endswith(("_output", "_response")):
                role = "tool"
            elif call_id or kind.endswith("_request"):
                parts = [Part("call", "", kind, call_id), *parts]
        return ParsedMessage(self.api, message, role, parts, kind == "compaction", _directives(message))

    def item_id(self, body: Encoded) -> str | None:
        return content.text_at(jsontext.loads(body), "id") or None

    def with_outputs(self, message: Json, rewrite: Rewrite) -> Json:
        if message.get("type") == "shell_call_output":
            text, last = rewrite(self.parse(message).parts[0]), jsontext.objects_in(message["output"])[-1]
            return (
                message if text is None else {**message, "output": [{**last, "stdout": text, "stderr": ""}]}
            )
        if message.get("type") in _OUTPUTS:
            return content.with_result(message, "output", message.get("call_id"), rewrite)
        return content.with_attachments(message, rewrite, self.text_part)

    def with_arguments(self, message: Json, rewrite: Rewrite) -> Json:
        key = _ARGUMENTS[message["type"]]
        return {**message, key: content.rewritten_arguments(message.get(key), rewrite)}

    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        """Replace a reasoning item's texts. The item stays, since the one after it is refused without it."""

        def rewritten(pieces: Any) -> list[Json]:
            texts = [(each, str(each.get("text", ""))) for each in jsontext.objects_in(pieces)]
            return [{**each, "text": rewrite(Part("reasoning", text))} for each, text in texts]

        if message.get("type") != "reasoning":
            return content.with_thinking(message, rewrite)
        return {
            **message,
            **{key: rewritten(message[key]) for key in ("summary", "content") if message.get(key)},
        }

    def say(self, role: str, text: str) -> Json:
        return {"type": "message", "role": role, "content": text}

    def text_part(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def reply(self, body: Json) -> Reply:
        return responses_reply(body)

    def assembler(self, usage_unasked: bool) -> Assembler:
        return ResponsesAssembler(self)

    def split_messages(self, value: Encoded | None) -> list[Encoded] | None:
        if value is None:
            return []
        if jsontext.is_string(value):
            return [b'{"role":"user","content":%b}' % bytes(value)]
        return jsontext.split_array(value)

    def keeps_history_upstream(self, fields: Fields) -> bool:
        return any(member(fields, name) for name in ("conversation", "background")) or (
            "prompt" in fields and "input" not in fields
        )

    def previous_response(self, fields: Fields) -> str | None:
        response_id = member(fields, "previous_response_id")
        if response_id is not None and not isinstance(response_id, str):
            raise Invalid("previous_response_id", "must be a string")
        return response_id

    def references(self, bodies: Sequence[Encoded]) -> dict[int, str]:
        heads = [(at, _head_of(body)) for at, body in enumerate(bodies)]
        return {
            at: str(head.id)
            for at, head in heads
            if head.id and not head.role and head.type in (_REFERENCE, None)
        }

    def summary_request(self, model: str, prompt: str, most_tokens: int) -> Json:
        return {**super().summary_request(model, prompt, most_tokens), "store": False}

    def error_event(self, error: CutlineError) -> bytes:
        """Encode an error with its fields both flat, as the API has them, and nested, for SDKs to raise."""
        body = self.error_body(error)
        return b"event: error\ndata: %b\n\n" % jsontext.dumps({**body["error"], "type": "error", **body})


def _head_of(body: Encoded) -> _Head:
    try:
        return _HEAD.decode(body)
    except (ValueError, RecursionError):
        item = jsontext.loads_object(body)
        return _Head(item.get("id"), item.get("role"), item.get("type"))


def _directives(item: Json) -> tuple[str, ...]:
    """Name the tools and settings that an item changes from that point on, or the task that it hands over."""
    match kind := item.get("type"):
        case "additional_tools" | "tool_search_output":
            return tuple(_tool_names(item, "tool"))
        case "configuration_update":
            return tuple(
                content.settings_in({key: item[key] for key in item.keys() - {"type", "id", "role"}})
            )
        case "mcp_list_tools":
            return (f"server {item.get('server_label')}",)
        case "compaction" | "agent_message":
            return (kind,)
    return ()


def _tool_names(holder: Json, path: str) -> list[str]:
    """Name the tools in a list, and those in its namespaces."""
    named = [
        (tool, f"{path} {tool.get('name') or tool.get('type')}")
        for tool in jsontext.objects_in(holder.get("tools"))
    ]
    return [name for tool, own in named for name in _tool_names(tool, own) or [own]]
