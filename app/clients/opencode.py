"""Recognising opencode, as seen in version 1.19.5. Its rules and environment are in the system prompt."""

import re

from app.clients.base import (
    KnownClient,
    RequestHeaders,
    instructions_text,
    plan_file_state,
    trailing_reminders,
)
from app.core.client import SideKind, State
from app.core.history.branch import History
from app.core.history.message import ParsedMessage, Part
from app.core.planning.standing import name_for
from app.dialects.base import member
from app.dialects.requests import RequestBody

_SESSION = b"x-opencode-session-id"
_SUMMARY = "What did we do so far?"
_SUMMARIZES = re.compile(r"\A.{0,200}summar", re.DOTALL | re.IGNORECASE)

_RULES = re.compile(r"^Instructions from: (.+)", re.MULTILINE)
_MODE = re.compile(r"Plan Mode - System Reminder|Plan mode is active|operational mode has changed")
_REFUSAL = re.compile(
    r"(?:Error: )?The user (?:has specified a rule which prevents you|dismissed this question"
    r"|rejected permission to use this specific tool call(?: with the following feedback: (.*))?)",
    re.DOTALL,
)
_FAILURE = re.compile(
    r"The \S+ tool was called with invalid|Found multiple matches|No changes to apply|You must read"
    r"|File \S+ (?:not found|has been modified)|\w+: FileSystem\.|Tool execution aborted"
)


class Opencode(KnownClient):
    name = "opencode"
    coding_agent = True
    folder_pattern = re.compile(r"Working directory: ([^\n]+)")
    signature = re.compile(r"\AYou are opencode", re.IGNORECASE)
    own_text = re.compile(
        r"<system-reminder>.*?(?:</system-reminder>|\Z)"
        rf"|\A(?:{re.escape(_SUMMARY)}\Z|Continue if you have next steps.*)",
        re.DOTALL,
    )

    def sent(self, headers: RequestHeaders, request: RequestBody) -> bool:
        return _SESSION in headers or headers.get(b"user-agent", b"").startswith(b"opencode/")

    def conversation_id(self, headers: RequestHeaders) -> bytes | None:
        return headers.get(_SESSION)

    def parent_id(self, headers: RequestHeaders) -> bytes | None:
        return headers.get(b"x-opencode-parent-session-id")

    def side_kind(self, headers: RequestHeaders, request: RequestBody) -> SideKind | None:
        """Recognise its requests for a title or a summary, which have no tools and their own instructions."""
        if len(request.fields.get("tools", b"")) > 100 or member(request.fields, "tools"):
            return None
        instructions = instructions_text(request.instructions)
        roles = [request.dialect.parse_encoded(body).role for body in request.bodies[:3]]
        if "title generator" in instructions[:200] or (
            roles == ["user", "user"] and "</examples>" in instructions
        ):
            return "title"
        return "summary" if _SUMMARIZES.match(instructions) else None

    def names(self, block: str) -> tuple[str, ...]:
        if rules := _RULES.findall(block):
            return tuple(f"rules {name_for(path)}" for path in rules)
        return ("mode",) if _MODE.search(block, 0, 200) else ()

    def appended_notices(self, call: Part, output: str, history: History, is_last: bool) -> list[range]:
        """Find the folder's rules that opencode appends to the output of `read`.

        The lines of the file itself are numbered, so its text cannot be mistaken for such a notice.
        """
        return trailing_reminders(output) if call.name == "read" else []

    def is_report(self, call: Part, output: str) -> bool:
        return call.name == "task"

    def refusal(self, call: Part, result: Part, output: str) -> str | None:
        return (found[1] or "").strip() if (found := _REFUSAL.match(output)) else None

    def has_failed(self, result: Part, output: str) -> bool:
        return bool(_FAILURE.match(output)) or super().has_failed(result, output)

    def state_set_by(self, call: Part, output: str) -> State | None:
        return plan_file_state(call)

    def begins_chapter(self, message: ParsedMessage) -> bool:
        return message.role == "user" and message.text == _SUMMARY
