"""Reads a step's tool calls: their targets, their outcomes, and any words of the user in their results."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from app import jsontext
from app.core.client import Client
from app.core.history.branch import History
from app.core.history.chain import Position
from app.core.history.message import Part, unescaped
from app.core.history.steps import Read
from app.core.shortening import COMMAND_FIELDS, PATCHED_FILE
from app.jsontext import Json
from app.lazy import cached_property

Outcome = Literal["succeeded", "failed", "refused", "unanswered"]

_PATH_FIELDS = ("file_path", "filePath", "path", "notebook_path", "filename", "file", "target_file")
_OTHER_TARGET_FIELDS = ("pattern", "query", "url", "description", "subject", "name")
_CHANGING_TOOL = re.compile(r"write|edit|patch|create|replace|insert|delete|rename|move", re.IGNORECASE)
_READING_TOOL = re.compile(
    r"(?:^|_|web|tool)(?:read|view|grep|glob|search|list|ls|find|fetch|get|lookup)", re.IGNORECASE
)
_READING_COMMAND = re.compile(
    r"(?:cd \S+ && )?(?:cat|head|tail|ls|find|grep|rg|wc|nl|pwd|tree|sed -n|git (?:status|diff|log|show))\b"
)
_SIDE_EFFECT = re.compile(r"(?<!2)>|&&|;|\n|-delete|-exec|\b(?:xargs|tee)\b")
_QUESTION_TOOL = re.compile(
    r"question|(?:.*__)?(?:ask_?(?:user|human|followup)(?:_?questions?)?|request_user_input)", re.IGNORECASE
)


@dataclass(frozen=True)
class Call:
    """A tool call, with its result if its step holds one."""

    part: Part
    position: Position
    number: int
    """Its index among its message's calls."""
    name: str
    outcome: Outcome = "unanswered"
    result: Part | None = None
    result_position: int = -1
    result_number: int = 0
    """The result's index among its message's results."""
    output: str = ""
    """The result's text, without the notices."""
    notices: Sequence[range] = ()
    """Where the notices that the client has appended lie in the result's text."""
    reason: str = ""
    """The reason given for refusing the call."""
    command: str = ""
    """The shell command, where the client wraps it in a script."""

    @cached_property
    def arguments(self) -> Json:
        return arguments_of(self.part)

    @property
    def answer(self) -> str:
        """The user's answer, if the call asked a question."""
        asked = self.outcome == "succeeded" and _QUESTION_TOOL.fullmatch(self.name)
        return unescaped(self.output).strip() if asked else ""

    @property
    def questions(self) -> list[str]:
        """The texts in the arguments that may be questions to the user."""
        return list(strings_named(self.arguments, ("question", "prompt", "title", "message")))

    @property
    def target(self) -> str:
        """What the call acts on: a path, a command, or else its arguments."""
        fields = self.arguments
        if not (path_in(fields) or self.only_reads) and (patched := PATCHED_FILE.findall(self.part.text)):
            return ", ".join(patched)
        named = [fields[name] for name in (*_PATH_FIELDS, *_OTHER_TARGET_FIELDS) if fields.get(name)]
        command = self._command
        if command and not path_in(fields):
            return command
        texts = [each for each in (command, *named[:2]) if each and isinstance(each, str)]
        return " ".join(texts) or (self.part.text if self.part.text != "{}" else "")

    @property
    def only_reads(self) -> bool:
        """Whether the call seems to change nothing, judging by its command or its tool's name."""
        if command := self._command:
            start = _READING_COMMAND.match(command)
            return command == "view" or bool(start and not _SIDE_EFFECT.search(command, start.end()))
        return bool(_READING_TOOL.search(self.name)) and not _CHANGING_TOOL.search(self.name)

    @property
    def changed_files(self) -> list[str]:
        """The paths of the files that the call changed, as written in its arguments."""
        if self.outcome != "succeeded" or self.only_reads:
            return []
        path = path_in(self.arguments)
        # A file that is written may quote a patch, so the path comes first.
        return [path] if path and _CHANGING_TOOL.search(self.name) else PATCHED_FILE.findall(self.part.text)

    @property
    def _command(self) -> str:
        command = self.command or next(filter(None, map(self.arguments.get, COMMAND_FIELDS)), "")
        return " ".join(map(str, command)) if isinstance(command, list) else str(command)


def arguments_of(call: Part) -> Json:
    """Decode a call's arguments. The result is empty if they are not a JSON object."""
    return jsontext.loads_object(jsontext.utf8(call.text))


def path_in(arguments: Json) -> str:
    """Return the file path that a call's arguments name, or an empty string."""
    return next((path for name in _PATH_FIELDS if isinstance(path := arguments.get(name), str)), "")


def calls_in(step: Sequence[Read], client: Client, history: History) -> list[Call]:
    """Pair a step's calls with their results."""
    if not any(message.has("call") for _, message in step):
        return []
    results = {
        part.call_id: (part, meta.position, number)
        for meta, message in step
        for number, part in enumerate(part for part in message.parts if part.kind == "result")
    }
    last = next(reversed(results), None)
    # A built-in tool's output has a shape of its own, and no result part.
    answered = {message.json.get("call_id") for meta, message in step if meta.role == "tool"}

    def read(part: Part, at: Position, index: int) -> Call:
        name, command = client.tool_in(part), client.command_in(part)
        if part.call_id not in results:
            return Call(
                part,
                at,
                index,
                name,
                "succeeded" if part.call_id in answered else "unanswered",
                command=command,
            )
        result, position, number = results[part.call_id]
        notices = client.appended_notices(part, result.text, history, part.call_id == last)
        output = result.text[: notices[0].start].rstrip() if notices else result.text
        reason = client.refusal(part, result, output)
        outcome: Outcome = "refused"
        if reason is None:
            # An unknown client returns the user's answer as plain output. The user may quote an error in it,
            # so only the result's error flag counts as a failure.
            is_bare_answer = not client.name and _QUESTION_TOOL.fullmatch(name)
            failed = result.failed if is_bare_answer else client.has_failed(result, output)
            outcome = "failed" if failed else "succeeded"
        return Call(
            part, at, index, name, outcome, result, position, number, output, notices, reason or "", command
        )

    return [
        read(part, meta.position, index)
        for meta, message in step
        for index, part in enumerate(part for part in message.parts if part.kind == "call")
    ]


def strings_named(value: Json, names: Sequence[str]) -> Iterator[str]:
    """Find the strings under these names in an object, or in the objects of its lists."""
    nested = [item for each in value.values() for item in jsontext.objects_in(each)]
    for holder in (value, *nested):
        yield from (holder[name] for name in names if isinstance(holder.get(name), str))
