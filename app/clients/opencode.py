"""opencode, as seen in version 1.19.5. Its standing context is in the system prompt."""

import re

from app.clients.base import KnownClient, RequestHeaders, instructions_text
from app.core.client import SideKind
from app.core.history.message import ParsedMessage
from app.dialects.base import member
from app.dialects.requests import RequestBody

_SESSION = b"x-opencode-session-id"
_SUMMARY = "What did we do so far?"
_SUMMARIZES = re.compile(r"\A.{0,200}summar", re.DOTALL | re.IGNORECASE)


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
        """Tell its title and summary calls, which come with no tools and a prompt of their own."""
        if len(request.fields.get("tools", b"")) > 100 or member(request.fields, "tools"):
            return None
        instructions = instructions_text(request.instructions)
        roles = [request.dialect.parse_encoded(body).role for body in request.bodies[:3]]
        if "title generator" in instructions[:200] or (
            roles == ["user", "user"] and "</examples>" in instructions
        ):
            return "title"
        return "summary" if _SUMMARIZES.match(instructions) else None

    def begins_chapter(self, message: ParsedMessage) -> bool:
        return message.role == "user" and message.text == _SUMMARY
