"""Recognising Codex, as seen in version 0.177.3."""

import re

from app import jsontext
from app.clients.base import KnownClient, RequestHeaders, text_of
from app.core.client import SideKind, State
from app.core.history.calls import arguments_of, strings_named
from app.core.history.message import ParsedMessage, Part
from app.core.planning.standing import name_for
from app.dialects.requests import RequestBody

_RULES = "# AGENTS.md instructions"
_SUMMARY = "Another language model started to solve this problem"
_ONE_OFF = ("turn_aborted", "subagent_notification", "user_shell_command", "model_switch", "user_action")
_TAGS = "|".join(["environment_context", "user_instructions", "skill", *_ONE_OFF])
_OWN_TEXT = re.compile(
    rf"\A\s*{_RULES}.*?(?:</INSTRUCTIONS>|\Z)|\A{_SUMMARY}.*|^\s*<({_TAGS})>.*?(?:</\1>|\Z)",
    re.DOTALL | re.MULTILINE,
)
_TAG = re.compile(r"\s*<([\w ]+)>")
_FIELD = re.compile(r"^ {0,2}<(\w+)[ >]|(?<=>)<(\w+)>", re.MULTILINE)
_SKILL_NAME = re.compile(r"<name>([^<]*)")
# Its newest models call tools from a script.
_SCRIPTED_TOOL = re.compile(r"\btools\.(\w+)\(")
_SCRIPTED_COMMAND = re.compile(r"""\bcmd["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\]){1,400})""")
_REPORT = re.compile(r"\A\s*<subagent_notification>(.*)</subagent_notification>", re.DOTALL)
_REFUSAL = re.compile(
    r"(?:Script failed\n.{0,200}?|[\w ]+ failed[^\n]{0,200}?|Wall time[^\n]*\n|exec command |patch )?"
    r"(?:rejected|aborted) by user",
    re.DOTALL,
)
_PLAN = re.compile(r"^<proposed_plan>", re.MULTILINE)
_SIDE: dict[object, SideKind] = {"compaction": "summary", "compact": "summary", "prewarm": "warm_up"}


class Codex(KnownClient):
    name = "codex"
    coding_agent = True
    compacts_at, compacts_at_share = 244_800, 0.9
    folder_pattern = re.compile(r"<cwd>([^<]+)")
    signature = re.compile(rf"\A{_RULES}|^<environment_context>", re.MULTILINE)
    own_text = _OWN_TEXT

    def sent(self, headers: RequestHeaders, request: RequestBody) -> bool:
        program = headers.get(b"originator") or headers.get(b"user-agent", b"")
        threaded = b"thread-id" in headers and request.dialect.api == "responses"
        return program.lower().startswith(b"codex") or b"x-codex-turn-metadata" in headers or threaded

    def conversation_id(self, headers: RequestHeaders) -> bytes | None:
        """Return the thread's id. `session-id` will not do, because subagents share their parent's."""
        return headers.get(b"thread-id")

    def parent_id(self, headers: RequestHeaders) -> bytes | None:
        return headers.get(b"x-codex-parent-thread-id")

    def window_number(self, headers: RequestHeaders) -> int:
        number = _metadata(headers).get("window_number")
        return number if type(number) is int and 0 <= number < 2**31 else 0

    def side_kind(self, headers: RequestHeaders, request: RequestBody) -> SideKind | None:
        kind = _metadata(headers).get("request_kind", "turn")
        if kind != "turn" and str(kind) in _SIDE:
            return _SIDE[kind]
        for body in request.bodies[-1:]:
            asks = text_of(body, request).startswith("You are performing a CONTEXT CHECKPOINT COMPACTION")
            if asks or jsontext.loads_object(body).get("type") == "compaction_trigger":
                return "summary"
        return None

    def names(self, block: str) -> tuple[str, ...]:
        if block.lstrip().startswith(_RULES):
            return (f"rules {name_for(block.lstrip().partition(chr(10))[0].partition(' for ')[2])}",)
        tag = _TAG.match(block)
        if not tag or tag[1] in _ONE_OFF:
            return ()
        if tag[1] == "skill":
            return (f"skill {name_for(*_SKILL_NAME.findall(block)[:1])}",)
        if tag[1] == "tools":
            # A later list holds only what has changed, so every list is kept as standing context.
            return (f"tools {name_for(block)}",)
        if tag[1] != "environment_context":
            return (tag[1],)
        # An update holds only the fields that have changed, so each field gets a name of its own.
        fields = dict.fromkeys(first or second for first, second in _FIELD.findall(block, tag.end()))
        return (*(f"environment {field}" for field in fields), "environment")

    def system_names(self, message: ParsedMessage) -> tuple[str, ...]:
        return tuple(name for part in message.parts if part.kind == "text" for name in self.names(part.text))

    def tool_in(self, call: Part) -> str:
        tools = _SCRIPTED_TOOL.findall(call.text) if call.name == "exec" else []
        return "update_plan" if "update_plan" in tools else tools[0] if len(tools) == 1 else call.name or ""

    def command_in(self, call: Part) -> str:
        commands = _SCRIPTED_COMMAND.findall(call.text) if call.name == "exec" else []
        return "; ".join([command.replace("\\n", "\n") for _, command in commands])

    def words_to_user(self, call: Part) -> str:
        is_message = call.name in ("send_message_to_user_async", "request_user_input_async")
        return (
            "\n".join(strings_named(arguments_of(call), ("message", "question", "title")))
            if is_message
            else ""
        )

    def report_in(self, text: str) -> str:
        return found[1].strip() if (found := _REPORT.match(text)) else ""

    def is_report(self, call: Part, output: str) -> bool:
        return call.name == "wait_agent"

    def refusal(self, call: Part, result: Part, output: str) -> str | None:
        return "" if _REFUSAL.match(output) else None

    def has_failed(self, result: Part, output: str) -> bool:
        unusable = output.startswith("unsupported call") or " is unavailable in " in output[:60]
        return unusable or super().has_failed(result, output)

    def state_in_reply(self, text: str) -> State | None:
        return State(("plan",)) if _PLAN.search(text) else None

    def begins_chapter(self, message: ParsedMessage) -> bool:
        return message.text.startswith(_SUMMARY)


def _metadata(headers: RequestHeaders) -> jsontext.Json:
    return jsontext.loads_object(headers.get(b"x-codex-turn-metadata", b"{}"))
