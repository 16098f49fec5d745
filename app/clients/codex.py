"""Codex, as seen in version 0.177.3."""

import re

from app import jsontext
from app.clients.base import KnownClient, RequestHeaders, text_of
from app.core.client import SideKind
from app.core.history.message import ParsedMessage
from app.core.planning.landmarks import name_for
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
_SIDE: dict[object, SideKind] = {"compaction": "summary", "compact": "summary", "prewarm": "warm_up"}


class Codex(KnownClient):
    name = "codex"
    coding_agent = True
    folder_pattern = re.compile(r"<cwd>([^<]+)")
    signature = re.compile(rf"\A{_RULES}|^<environment_context>", re.MULTILINE)
    own_text = _OWN_TEXT

    def sent(self, headers: RequestHeaders, request: RequestBody) -> bool:
        program = headers.get(b"originator") or headers.get(b"user-agent", b"")
        threaded = b"thread-id" in headers and request.dialect.api == "responses"
        return program.lower().startswith(b"codex") or b"x-codex-turn-metadata" in headers or threaded

    def conversation_id(self, headers: RequestHeaders) -> bytes | None:
        """Give the thread's id. Subagents share `session-id`."""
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
        if tag[1] != "environment_context":
            return (tag[1],)
        # An update holds only the fields that have changed.
        fields = dict.fromkeys(first or second for first, second in _FIELD.findall(block, tag.end()))
        return (*(f"environment {field}" for field in fields), "environment")

    def system_names(self, message: ParsedMessage) -> tuple[str, ...]:
        return tuple(name for part in message.parts if part.kind == "text" for name in self.names(part.text))

    def begins_chapter(self, message: ParsedMessage) -> bool:
        return message.text.startswith(_SUMMARY)


def _metadata(headers: RequestHeaders) -> jsontext.Json:
    return jsontext.loads_object(headers.get(b"x-codex-turn-metadata", b"{}"))
