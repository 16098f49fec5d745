"""Claude Code, as seen in version 2.1.358."""

import re

from app import jsontext
from app.clients.base import KnownClient, RequestHeaders, text_of
from app.core.client import SideKind
from app.core.history.message import ParsedMessage
from app.core.planning.landmarks import name_for
from app.dialects.base import member
from app.dialects.messages.marks import marks_in
from app.dialects.requests import RequestBody

_SESSION, _SUBAGENT = b"x-claude-code-session-id", b"x-claude-code-agent-id"
_SUMMARY = "This session is being continued from a previous conversation"
_SKILL = "Base directory for this skill: "
_OWN_TEXT = re.compile(
    r"<(system-reminder|local-command-\w+|command-message|task-notification)>.*?(?:</\1>|\Z)"
    rf"|\A(?:{_SKILL}|{_SUMMARY}|\[Request interrupted by user).*",
    re.DOTALL,
)
_COMMAND = re.compile(r"</?command-(?:name|args)>")
_FILE = re.compile(r"^(?:<system-reminder>)?Contents of (\S[^\n]*?)(?: \([^\n]*\))?:$", re.MULTILINE)
_TOPICS = {
    "rules": re.compile(
        r"Codebase and user instructions are shown below|Instruction files were re-read|# claudeMd"
    ),
    "git status": re.compile(r"# gitStatus"),
    "attribution": re.compile(r"Attribution for git commits"),
    "environment": re.compile(r"^(?:<system-reminder>\s*)?# Environment", re.MULTILINE),
    "date": re.compile(r"Today's date is|The date has changed"),
    "mode": re.compile(r"(?:Plan|Auto) mode is active|Exited (?:Plan|Auto) Mode"),
}
# A later list holds only what has changed, so each one stands.
_LIST = re.compile(
    r"following (?:skills|deferred tools|MCP servers)|agent types|MCP Server Instructions", re.IGNORECASE
)
_ONE_OFF = re.compile(
    r"(?:task tools haven't|TodoWrite tool hasn't) been used|was modified, either by|changed on disk"
    r"|The user (?:opened|selected) the|hook (?:success|additional context)|Token usage:|<new-diagnostics>"
    r"|\A\W*(?:system-reminder>\s*)?(?:Note: |Called the \w+ tool|Result of calling)"
)
_SIDE: dict[str, SideKind] = {
    "[SUGGESTION MODE:": "suggestion",
    "<system-reminder>This is a side question from the user": "question",
    "CRITICAL: Respond with TEXT ONLY": "summary",
    "Your task is to create a detailed summary of the conversation": "summary",
}


class ClaudeCode(KnownClient):
    name = "claude-code"
    coding_agent = True
    folder_pattern = re.compile(r"[Ww]orking directory: ([^\n]+)")
    signature = re.compile(r"\Ax-anthropic-billing-header:|^You are Claude Code", re.MULTILINE)
    own_text = _OWN_TEXT
    opening_block = "<system-reminder>"

    def sent(self, headers: RequestHeaders, request: RequestBody) -> bool:
        return _SESSION in headers or headers.get(b"user-agent", b"").startswith(b"claude-cli/")

    def conversation_id(self, headers: RequestHeaders) -> bytes | None:
        session, subagent = headers.get(_SESSION), headers.get(_SUBAGENT)
        return session + b":" + subagent if session and subagent else session

    def parent_id(self, headers: RequestHeaders) -> bytes | None:
        return headers.get(_SESSION) if headers.get(_SUBAGENT) else None

    def parent_in(self, conversation_id: str) -> str | None:
        return conversation_id.rpartition(":")[0] or None

    def side_kind(self, headers: RequestHeaders, request: RequestBody) -> SideKind | None:
        schema = member(request.fields, "output_config")
        for key in ("format", "schema", "properties"):
            schema = jsontext.as_object(schema).get(key)
        if "title" in jsontext.as_object(schema) and not member(request.fields, "tools"):
            return "title"
        last = [request.dialect.parse_encoded(body) for body in request.bodies[-2:]]
        for part in (part for message in last if message.role in ("user", "tool") for part in message.parts):
            for opening, kind in _SIDE.items():
                if part.kind == "text" and part.text.lstrip().startswith(opening):
                    return kind
        hint = headers.get(b"x-claude-code-request-class")
        if hint in (b"compaction", b"auxiliary"):
            return "summary" if hint == b"compaction" else "other"
        # It keeps a request that it will abandon out of the cache, by marking the reply before it.
        marked = [bool(marks_in([body])) for body in request.bodies[-2:]]
        forked = [each.role for each in last] == ["assistant", "user"] and marked == [True, False]
        return (
            "question"
            if forked and text_of(request.bodies[-1], request).startswith("<system-reminder>")
            else None
        )

    def names(self, block: str) -> tuple[str, ...]:
        if block.startswith(_SKILL):
            return (f"skill {name_for(block.partition(chr(10))[0])}",)
        if not block.startswith("<system-reminder>") or _ONE_OFF.search(block, 0, 400):
            return ()
        return _names_in(block)

    def opens_context(self, message: ParsedMessage, turn: int) -> bool:
        # After its own compaction, the summary is the first turn, and the context comes again in the second.
        again = turn == 2 and message.text.count("<system-reminder>") >= 3
        return message.role == "user" and (turn == 1 or again)

    def system_names(self, message: ParsedMessage) -> tuple[str, ...]:
        text = message.text
        if not text or (_ONE_OFF.search(text, 0, 400) and not _names_in(text)):
            return ()
        # Notices of one kind open alike, so only the newest of a kind that is not known here stands.
        return _names_in(text) or (f"notice {name_for(re.sub(r'[0-9]+', '', text[:60]))}",)

    def words(self, message: ParsedMessage) -> str:
        words = super().words(message)
        return " ".join(_COMMAND.sub(" ", words).split()) if words.startswith("<command-") else words

    def begins_chapter(self, message: ParsedMessage) -> bool:
        return any(part.kind == "text" and part.text.startswith(_SUMMARY) for part in message.parts)


def _names_in(text: str) -> tuple[str, ...]:
    files = [f"file {name_for(path)}" for path in _FILE.findall(text)]
    topics = [
        name for name, pattern in _TOPICS.items() if pattern.search(text) and not (files and name == "rules")
    ]
    return (*files, *topics, *([f"list {name_for(text)}"] if _LIST.search(text) else []))
