"""What can be read from a request about the client that sent it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PureWindowsPath

from app.core.client import Client, SideKind, State
from app.core.history.calls import arguments_of, path_in
from app.core.history.message import Part
from app.dialects.base import Dialect
from app.dialects.requests import Instructions, RequestBody
from app.jsontext import Encoded

OPENING_MESSAGES = 12
RequestHeaders = Mapping[bytes, bytes]
PLAN_FILE = "plan file"
_PLAN_PATH = re.compile(r"(?:claude|opencode)[/\\]plans[/\\][^/\\]+\.md\Z")
_REMINDER_START, _REMINDER_END = "<system-reminder>", "</system-reminder>"


class KnownClient(Client):
    """A client that Cutline recognises.

    If a new version of the client changes its markers, the methods find nothing, and its requests are served
    like those of an unknown client.
    """

    name: str
    signature: re.Pattern[str] | None = None
    """Matches its instructions or opening messages, to identify a stored conversation without headers."""
    folder_pattern: re.Pattern[str] | None = None
    """Finds the working folder's path in the same texts."""

    def sent(self, headers: RequestHeaders, request: RequestBody) -> bool:
        """Tell whether this client sent a request."""
        raise NotImplementedError

    def conversation_id(self, headers: RequestHeaders) -> bytes | None:
        return None

    def is_session_data(self, user: str) -> bool:
        """Tell whether a `user` value is session data, which this client sends in place of a name."""
        return False

    def parent_id(self, headers: RequestHeaders) -> bytes | None:
        """Return the id of the conversation that started this one, for a subagent."""
        return None

    def parent_in(self, conversation_id: str) -> str | None:
        """Return the parent's id, where a subagent's own id holds it."""
        return None

    def side_kind(self, headers: RequestHeaders, request: RequestBody) -> SideKind | None:
        """Return the kind of a side request, or None if the request is part of the conversation."""
        return None

    def window_number(self, headers: RequestHeaders) -> int:
        """Return how many times the client says that it has compacted this conversation."""
        return 0

    def project(self, texts: Iterable[str]) -> str | None:
        """Return the working folder's name, from a conversation's opening texts."""
        found = filter(None, map(self.folder_pattern.search, texts)) if self.folder_pattern else iter(())
        path = next((each[1].strip() for each in found), "")
        return PureWindowsPath(path).name or None


def trailing_reminders(output: str) -> list[range]:
    """Find the `<system-reminder>` blocks at the end of a tool's output. Each must start a line."""
    found: list[range] = []
    stop = len(output.rstrip())
    while output.endswith(_REMINDER_END, 0, stop):
        start = output.rfind(f"\n{_REMINDER_START}", 0, stop) + 1
        if not output.startswith(_REMINDER_START, start):
            break
        found.append(range(start, stop))
        stop = start
        while stop and output[stop - 1].isspace():
            stop -= 1
    return found[::-1]


def plan_file_state(call: Part) -> State | None:
    """Return the working state that a call sets by writing or editing a file in the `plans` folder.

    A write replaces the plan, and an edit is kept as a part of it.
    """
    tool = (call.name or "").lower()
    if tool not in ("write", "edit") or not _PLAN_PATH.search(path_in(arguments_of(call))):
        return None
    return State((PLAN_FILE,)) if tool == "write" else State((f"plan edit {call.call_id}",), PLAN_FILE)


def text_of(body: Encoded, request: RequestBody) -> str:
    """Return the text of a message that has already been validated."""
    return request.dialect.parse_encoded(body).text


def instructions_text(instructions: Instructions) -> str:
    return "\n".join(instructions.texts())


def opening_texts(dialect: Dialect, instructions: Instructions, bodies: Sequence[Encoded]) -> Iterator[str]:
    """Yield the instructions and the first messages, where a client names itself and its working folder."""
    yield instructions_text(instructions)
    yield from (dialect.parse_encoded(body).text for body in bodies[:OPENING_MESSAGES])
