"""What the core needs to know about a client: which text it writes itself, and what its tools return."""

import re
from collections.abc import Iterator
from math import inf
from typing import Literal, NamedTuple

from app.core.history.branch import History
from app.core.history.message import ParsedMessage, Part

SideKind = Literal["title", "suggestion", "question", "summary", "warm_up", "other"]

# Most APIs have no flag for a failed call, so these are the usual wordings of tools and agent frameworks.
_FAILURE = re.compile(
    r"\s*(?:<tool_use_error>|\{\s*\"error\":(?!\s*(?:null|false))|\w*(?:Error|Exception)\s*:|Traceback \("
    r"|(?:Error|An error occurred|Failed|Could not|Unable to|File not found|No such file)\b"
    r"|Permission denied|E(?:NOENT|ACCES|PERM|ISDIR)\b"
    r"|(?:apply_patch verification|Script) failed|No replacement was performed)",
    re.IGNORECASE,
)
_EXIT_CODE = re.compile(
    r'(?:^Exit code|^(?:Process|Command) exited with code|"exit_code"):? ?-?[1-9]', re.MULTILINE
)
_EDGE_CHARACTERS = 160


class State(NamedTuple):
    """The working state, such as a plan or a to-do list, that a tool call sets or adds to."""

    names: tuple[str, ...]
    part_of: str | None = None


class Client:
    """The behaviour of an unknown client. The class of a known client overrides what differs for it."""

    name: str | None = None
    coding_agent = False
    compacts_at: float = inf
    """The context size at which it compacts by itself on its default models, whose windows are larger."""
    compacts_at_share: float = inf
    """On a model with a smaller window, the share of the window at which it compacts by itself."""
    makes_up_turns = False
    own_text: re.Pattern[str] | None = None
    """Matches each block that the client writes into a user message."""
    opening_block: str | None = None
    """The prefix of the unnamed blocks that are standing context in a message that `opens_context`."""

    def compaction_size(self, window: int | None) -> float:
        """Return the context size at which it compacts by itself, on a model with this window."""
        return min(self.compacts_at, (window or inf) * self.compacts_at_share)

    def names(self, block: str) -> tuple[str, ...]:
        """Return the subjects of a block that the client wrote, or none if it is a one-off notice.

        A newer block with the same subjects replaces it as standing context.
        """
        return ()

    def opens_context(self, message: ParsedMessage, turn: int) -> bool:
        """Tell whether this is the user message in which the client sets out its initial context."""
        return False

    def system_names(self, message: ParsedMessage) -> tuple[str, ...]:
        """Return the subjects of a `system` message that comes among the turns, as `names` does."""
        return ()

    def made_up(self, message: ParsedMessage) -> str | None:
        """Return the kind of a user message that the client made up together with its reply, or None."""
        return None

    def begins_chapter(self, message: ParsedMessage) -> bool:
        """Tell whether a message replaces a history that the client has compacted."""
        return False

    def standing_blocks(self, message: ParsedMessage, turn: int) -> Iterator[tuple[tuple[str, ...], str]]:
        """Yield each block of a user message that is standing context, with its names."""
        if not self.own_text:
            return
        opens = self.opens_context(message, turn)
        texts = [part.text for part in message.parts if part.kind == "text"]
        for number, block in enumerate(found[0] for text in texts for found in self.own_text.finditer(text)):
            if names := self.names(block):
                yield names, block
            elif opens and self.opening_block and block.startswith(self.opening_block):
                yield (f"opening {turn} {number}",), block

    def words(self, message: ParsedMessage) -> str:
        """Return the user's words in a message, which are its text without what the client wrote."""
        if message.role not in ("user", "tool") or self.made_up(message):
            return ""
        if not self.own_text:
            return message.text
        texts = [self.own_text.sub("", part.text).strip() for part in message.parts if part.kind == "text"]
        return "\n".join(filter(None, texts))

    def is_automatic(self, message: ParsedMessage) -> bool:
        """Tell whether a user message is one that the client wrote by itself, such as a command's output."""
        return False

    def tool_in(self, call: Part) -> str:
        """Return the name of the tool that a call uses, which the client may wrap in a script."""
        return call.name or ""

    def command_in(self, call: Part) -> str:
        """Return the shell command that a call runs, where the client wraps it in a script."""
        return ""

    def appended_notices(self, call: Part, output: str, history: History, is_last: bool) -> list[range]:
        """Return the ranges of an output that are notices which the client appended.

        `is_last` says whether this is the last result of its step.
        """
        return []

    def words_in_notice(self, notice: str) -> str:
        """Return the user's words, if a notice passes on a message that was typed in mid-turn."""
        return ""

    def words_to_user(self, call: Part) -> str:
        """Return what the model says to the user by a call, and not in a reply's text."""
        return ""

    def report_in(self, text: str) -> str:
        """Return a subagent's report, if a notice or a block of text delivers one."""
        return ""

    def is_report(self, call: Part, output: str) -> bool:
        """Tell whether a call's output is a report that the model could not get again by itself."""
        return False

    def refusal(self, call: Part, result: Part, output: str) -> str | None:
        """Return the reason given for refusing a call, which may be empty, or None if it was not refused."""
        return None

    def has_failed(self, result: Part, output: str) -> bool:
        """Tell whether a result reports a failure. `output` is its text without appended notices."""
        ends = f"{output[:_EDGE_CHARACTERS]}\n{output[-_EDGE_CHARACTERS:]}"
        return result.failed or bool(_FAILURE.match(output, 0, _EDGE_CHARACTERS) or _EXIT_CODE.search(ends))

    def state_set_by(self, call: Part, output: str) -> State | None:
        """Return the working state that a successful call changes, if `keep_latest_tools` cannot tell."""
        return None

    def state_in_reply(self, text: str) -> State | None:
        """Return the working state that the model sets by writing it in a reply, if any."""
        return None


ANY_CLIENT = Client()
