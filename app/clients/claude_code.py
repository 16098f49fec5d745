"""Recognising Claude Code, as seen in version 2.1.358."""

import re

from app import jsontext
from app.clients.base import (
    PLAN_FILE,
    KnownClient,
    RequestHeaders,
    plan_file_state,
    text_of,
    trailing_reminders,
)
from app.core.client import SideKind, State
from app.core.history.branch import History
from app.core.history.calls import arguments_of
from app.core.history.message import ParsedMessage, Part
from app.core.planning.standing import name_for
from app.dialects.base import member
from app.dialects.messages.marks import marks_in
from app.dialects.requests import RequestBody

_SESSION, _SUBAGENT = b"x-claude-code-session-id", b"x-claude-code-agent-id"
# Its `metadata.user_id` is JSON, and in older versions `user_…_account_…_session_…`.
_SESSION_DATA = re.compile(r'\{.*"session_id"|user_\w*?_account_[\w-]*?_session_')
_SUMMARY = "This session is being continued from a previous conversation"
_SKILL = "Base directory for this skill: "
_OWN_TEXT = re.compile(
    r"<(system-reminder|local-command-\w+|command-message|task-notification)>.*?(?:</\1>|\Z)"
    # A command's output may hold the closing tag, so its block runs to the last one.
    r"|<bash-std(?:out|err)>(?:.*</bash-std(?:out|err)>|.*)"
    rf"|\A(?:{_SKILL}|{_SUMMARY}|\[Request interrupted by user).*|\ATool loaded\.\Z",
    re.DOTALL,
)
_COMMAND = re.compile(
    r"<command-name>(.*?)</command-name>(?:\s*<command-args>(.*?)</command-args>)?|<bash-input>(.*?)</bash-input>",
    re.DOTALL,
)
_MID_TURN = re.compile(
    r"\s*(?:<system-reminder>\s*)?The user sent (?:a new |a |the following )message"
    r"(?: while you were working)?:\n"
)
_AFTER_MID_TURN = ("This is how Claude Code surfaces", "IMPORTANT: After completing", "Please address this")
_NOTIFICATION = re.compile(r"<task-notification>.*(?:</task-notification>|\Z)", re.DOTALL)
_REPORT = re.compile(
    r"\A\s*(?:<system-reminder>\s*)?(?:\[SYSTEM NOTIFICATION|<task-notification>).*?<result>(.*)</result>",
    re.DOTALL,
)
_REFUSAL = re.compile(
    r"(?:The user doesn't want to |Permission (?:for this (?:tool use|action)|to use) )"
    r"(?:.*?(?:user said:|Reason:|reason for the rejection:)(.*))?",
    re.DOTALL,
)
# A program that drives Claude Code may refuse a call in its own words. The errors of these tools match
# `_TOOL_ERROR`, so any other failure of theirs is taken to be a refusal.
_ASKS_PERMISSION = ("Bash", "Write", "Edit", "NotebookEdit", "ExitPlanMode", "AskUserQuestion")
_TOOL_ERROR = re.compile(
    r"<tool_use_error>|Exit code |Error\b|File (?:has|does) |E[A-Z]{3,}\b|Command |\[(?:Request|Tool call) "
)
_TASK_NUMBER = re.compile(r"Task #(\S+) created")
_STATE_OF_TOOL = {
    "EnterPlanMode": "plan mode",
    "EnterWorktree": "worktree",
    "ExitWorktree": "worktree",
    "ReportFindings": "findings",
}
_FILE = re.compile(r"^(?:<system-reminder>)?Contents of (\S[^\n]*?)(?: \([^\n]*\))?:$", re.MULTILINE)
_TOPICS = {
    "rules": re.compile(
        r"Codebase and user instructions are shown below|Instruction files were re-read|# claudeMd"
    ),
    "git status": re.compile(r"# gitStatus"),
    "attribution": re.compile(r"Attribution for git commits"),
    "environment": re.compile(r"^(?:<system-reminder>\s*)?# Environment", re.MULTILINE),
    "date": re.compile(r"Today's date is|The date has changed"),
    "plan mode": re.compile(
        r"^(?:<system-reminder>)?[# ]*(?:Plan mode is active|Exited Plan Mode)", re.MULTILINE
    ),
    "auto mode": re.compile(
        r"^(?:<system-reminder>)?[# ]*(?:Auto mode (?:is )?active|Exited Auto Mode)",
        re.MULTILINE | re.IGNORECASE,
    ),
}
# A later list holds only what has changed, so every list is kept as standing context.
_LIST = re.compile(
    r"following (?:skills|deferred tools|MCP servers)|agent types|MCP Server Instructions", re.IGNORECASE
)
_ONE_OFF = re.compile(
    r"(?:task tools haven't|TodoWrite tool hasn't) been used|was modified, either by|changed on disk"
    r"|The user (?:opened|selected) the|hook (?:success|additional context)|Token usage:|<new-diagnostics>"
    r"|\[SYSTEM NOTIFICATION|<task-notification>|<total_tokens>|hasn't heard from you|mode still active"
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
    compacts_at, compacts_at_share = 350_000, 0.83
    folder_pattern = re.compile(r"[Ww]orking directory: ([^\n]+)")
    signature = re.compile(r"\Ax-anthropic-billing-header:|^You are Claude Code", re.MULTILINE)
    own_text = _OWN_TEXT
    opening_block = "<system-reminder>"

    def sent(self, headers: RequestHeaders, request: RequestBody) -> bool:
        return _SESSION in headers or headers.get(b"user-agent", b"").startswith(b"claude-cli/")

    def conversation_id(self, headers: RequestHeaders) -> bytes | None:
        session, subagent = headers.get(_SESSION), headers.get(_SUBAGENT)
        return session + b":" + subagent if session and subagent else session

    def is_session_data(self, user: str) -> bool:
        return bool(_SESSION_DATA.match(user))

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
        # Claude Code keeps a throwaway question out of the prompt cache by putting its cache mark on the
        # reply before that question.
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
        if (
            not block.startswith("<system-reminder>")
            or _ONE_OFF.search(block, 0, 400)
            or _MID_TURN.match(block)
        ):
            return ()
        return _names_in(block)

    def opens_context(self, message: ParsedMessage, turn: int) -> bool:
        # After its own compaction, the summary is the first turn, and the context comes again in the second.
        again = turn == 2 and message.text.count("<system-reminder>") >= 3
        return message.role == "user" and (turn == 1 or again)

    def system_names(self, message: ParsedMessage) -> tuple[str, ...]:
        # A subagent's report and the user's words could match a topic by chance, so they are left out.
        text = "" if _MID_TURN.match(message.text) else _NOTIFICATION.sub("", message.text)
        if not text or (_ONE_OFF.search(text, 0, 400) and not _names_in(text)):
            return ()
        # An unknown notice is named after its first words. Notices of one kind start alike, so only the
        # newest of each kind is kept.
        return _names_in(text) or (f"notice {name_for(re.sub(r'[0-9]+', '', text[:60]))}",)

    def words(self, message: ParsedMessage) -> str:
        found = []
        for text in (part.text for part in message.parts if part.kind == "text"):
            if mid_turn := self.words_in_notice(text):
                found.append(mid_turn)
            elif message.role in ("user", "tool"):
                found.append(_COMMAND.sub(_as_typed, _OWN_TEXT.sub("", text)).strip())
        return "\n".join(filter(None, found))

    def appended_notices(self, call: Part, output: str, history: History, is_last: bool) -> list[range]:
        """Find the notices that are appended to the last result of a step.

        With its newest models, Claude Code sends notices as `system` messages instead. So if the history
        opens with such a message, a reminder in a result is taken to be the tool's own output.
        """
        found = trailing_reminders(output) if is_last else []
        opening = range(min(len(history), 3)) if found else ()
        return [] if any(history[at].role == "system" and history[at].tokens for at in opening) else found

    def words_in_notice(self, notice: str) -> str:
        if not (found := _MID_TURN.match(notice)):
            return ""
        text = notice[found.end() :].rstrip().removesuffix("</system-reminder>").rstrip()
        words, _, last = text.rpartition("\n\n")
        return words if words and last.startswith(_AFTER_MID_TURN) else text

    def report_in(self, text: str) -> str:
        return found[1].strip() if (found := _REPORT.match(text)) else ""

    def is_report(self, call: Part, output: str) -> bool:
        return call.name in ("Agent", "Task", "Workflow") and not output.startswith("Async agent launched")

    def refusal(self, call: Part, result: Part, output: str) -> str | None:
        if not result.failed:
            return None
        if found := _REFUSAL.match(output):
            return (found[1] or "").strip()
        return output if call.name in _ASKS_PERMISSION and not _TOOL_ERROR.match(output) else None

    def has_failed(self, result: Part, output: str) -> bool:
        return result.failed or output.startswith("<tool_use_error>")

    def state_set_by(self, call: Part, output: str) -> State | None:
        """Return the working state that a call sets: the plan, a mode, or a task on the task list."""
        if call.name == "TaskCreate":
            return State((f"task {found[1] if (found := _TASK_NUMBER.match(output)) else call.call_id}",))
        if call.name == "TaskUpdate":
            return _task_update(arguments_of(call))
        if call.name == "ExitPlanMode":
            return State((PLAN_FILE,)) if "Approved Plan" in output else None
        return State((_STATE_OF_TOOL[call.name],)) if call.name in _STATE_OF_TOOL else plan_file_state(call)

    def begins_chapter(self, message: ParsedMessage) -> bool:
        return any(part.kind == "text" and part.text.startswith(_SUMMARY) for part in message.parts)


def _as_typed(command: re.Match[str]) -> str:
    name, arguments, shell = command.groups()
    return f"!{shell}" if name is None else f"{name} {arguments or ''}".rstrip()


def _task_update(arguments: jsontext.Json) -> State:
    """Return the state that a `TaskUpdate` call sets, with a name for each field that it changes.

    An update that ends a task also takes the task's own name, and so supersedes the call that created it.
    """
    task = f"task {arguments.get('taskId')}"
    fields = [f"{task} {name}" for name in arguments if name != "taskId"]
    if arguments.get("status") in ("completed", "deleted"):
        return State((*fields, task), "finished tasks")
    return State(tuple(fields) or (f"{task} update",))


def _names_in(text: str) -> tuple[str, ...]:
    """Return a standing-context name for each file, topic and list that a notice holds."""
    files = [f"file {name_for(path)}" for path in _FILE.findall(text)]
    topics = [
        name for name, pattern in _TOPICS.items() if pattern.search(text) and not (files and name == "rules")
    ]
    return (*files, *topics, *([f"list {name_for(text)}"] if _LIST.search(text) else []))
