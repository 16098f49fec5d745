"""Reading and shortening the messages of Anthropic's API."""

from app import jsontext
from app.core.history.message import ParsedMessage, Part
from app.core.planning.reducers.base import Rewrite
from app.dialects import content
from app.dialects.base import Assembler, Dialect, Fields, Malformed, Reply, member
from app.dialects.messages.reply import messages_reply
from app.dialects.messages.stream import MessagesAssembler
from app.errors import CutlineError
from app.jsontext import Json

_COMPACTION = "compaction"


class Messages(Dialect):
    api = "messages"
    path = "messages"
    instructions_field = "system"
    cap_fields = ("max_tokens",)
    signs_thinking = True
    refuses_empty_replies = True
    places_system = True
    takes_cache_marks = True

    def parse(self, message: Json) -> ParsedMessage:
        role = message.get("role")
        if role not in ("user", "assistant", "system"):
            raise Malformed(".role", "must be one of user, assistant, system")
        parts = content.read_content(message, read=_read_block)
        if role == "user" and any(part.kind == "result" for part in parts):
            return ParsedMessage(self.api, message, "tool", parts)
        directives = _directives(message)
        return ParsedMessage(self.api, message, role, parts, _COMPACTION in directives, directives=directives)

    def with_outputs(self, message: Json, rewrite: Rewrite) -> Json:
        blocks = [
            content.with_result(block, "content", block.get("tool_use_id"), rewrite)
            if block.get("type") == "tool_result"
            else block
            for block in content.with_attachments(message, rewrite, self.text_part)["content"]
        ]
        return {**message, "content": blocks}

    def with_arguments(self, message: Json, rewrite: Rewrite) -> Json:
        def shorten(block: Json) -> Json:
            if block.get("type") != "tool_use" or not isinstance(block.get("input"), dict):
                return block
            arguments = content.rewritten_arguments(block["input"], rewrite)
            return {**block, "input": jsontext.loads(jsontext.utf8(arguments))}

        return {**message, "content": [shorten(block) for block in message["content"]]}

    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        return content.with_thinking(message, rewrite)

    def reply(self, body: Json) -> Reply:
        return messages_reply(body)

    def assembler(self, usage_unasked: bool) -> Assembler:
        return MessagesAssembler(self)

    def keeps_history_upstream(self, fields: Fields) -> bool:
        return member(fields, "thread") is not None

    def summary_request(self, model: str, prompt: str, most_tokens: int) -> Json:
        return {**super().summary_request(model, prompt, most_tokens), "max_tokens": most_tokens}

    def error_body(self, error: CutlineError) -> Json:
        return {"type": "error", **super().error_body(error)}


def _directives(message: Json) -> tuple[str, ...]:
    """Name the tools and settings that a message changes from that point on."""
    names = content.settings_in(message["output_config"]) if message.get("output_config") else []
    for block in jsontext.objects_in(message.get("content")):
        kind = block.get("type")
        if kind == _COMPACTION:
            names.append(_COMPACTION)
        elif kind in ("tool_addition", "tool_removal"):
            tool = jsontext.as_object(block.get("tool"))
            name = tool.get("name") or tool.get("tool_name") or " ".join(content.strings_in(tool))[:200]
            # A removal must not supersede the definition that a later addition by reference brings back.
            names += [f"tool {name}", *([f"definition {name}"] if "input_schema" in tool else [])]
        elif kind == "tool_search_tool_result":
            found = content.tools_named_in(jsontext.as_object(block.get("content")).get("tool_references"))
            names += [f"loaded {tool}" for tool in found]
    return tuple(names)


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
