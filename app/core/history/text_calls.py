"""Recognises an agent that writes its tool calls as text, and gets each output as a user message.

Such agents use different tags but the same pattern: a reply ends in call markup, and the next message is the
call's output.
"""

import re
from typing import NamedTuple

_CLOSING_TAG = re.compile(r"</([\w:.-]+)>\Z")
_CALLING_TAG = re.compile(
    r"(?:\w+:)?(?:[a-z]+_)*(?:function|tool|invoke|call|execute|exec|command|action|bash|shell|run|read"
    r"|write|edit|replace|apply|search|list|browse|browser|fetch|ask|attempt)s?(?:_[a-z]+)*",
    re.IGNORECASE,
)
_DATA_TAG = re.compile(r"_(?:results?|outputs?|response|config|items?)\Z")
# These are common in any XML, so they count only with parameters.
_PLAIN_TAGS = ("tool", "function", "call", "list", "search", "action", "actions", "command")
_PARAMETERS = re.compile(r"[={]|<[^/]")
_OTHER_MARKUP = re.compile(r"^(?:Action:|\[TOOL_CALLS\]|\{)", re.MULTILINE)
_OUTPUT = re.compile(
    r"\s*(?:(?:observation|exit ?code)\s*:"
    r"|(?:tool|code|command|execution|function) (?:output|result|response)s?\s*:"
    r"|(?:output|result):\s*\n|EXECUTION RESULT\b|\[[^\n]*\] Result:|\[TOOL_RESULTS\]"
    r"|<(?:returncode|output|observation|result|(?:tool|function)_(?:result|response|output)s?)\b)",
    re.IGNORECASE,
)
_SHELL_PROMPT = "bash-$"
_TAG_CHARACTERS = 100
_TO_THE_USER = re.compile(r"[^>]*?(?:\bask_|attempt_completion|_respond\b|=finish\b)")


class TextCall(NamedTuple):
    """A reply that ends in markup."""

    words: str
    markup: str
    is_certain: bool
    """Whether the markup is clearly a call. Otherwise it may be a plain answer, such as a block of code."""

    @property
    def is_to_the_user(self) -> bool:
        """Whether it asks a question or ends the task, so that the next message comes from the user."""
        return bool(_TO_THE_USER.match(self.markup, 0, _TAG_CHARACTERS))


def call_in(reply: str) -> TextCall | None:
    """Split a reply into its words and the markup that it ends in, if it ends in any."""
    start, certain = -1, False
    if reply.endswith(">") and (tag := _CLOSING_TAG.search(reply, max(len(reply) - _TAG_CHARACTERS, 0))):
        start = reply.rfind(f"<{tag[1]}")
        name = tag[1].lower()
        is_call = _CALLING_TAG.fullmatch(name) and not _DATA_TAG.search(name)
        certain = bool(is_call and (name not in _PLAIN_TAGS or _PARAMETERS.search(reply, start + 1)))
    elif reply.endswith("```"):
        start = reply.rfind("```", 0, -3)
    elif reply.endswith(("}", "]")) or "\nAction Input:" in reply:
        start = found.start() if (found := _OTHER_MARKUP.search(reply)) else -1
    return TextCall(reply[:start].strip(), reply[start:], certain) if start >= 0 else None


def is_output(reply: str, answer: str) -> bool:
    """Tell whether a user message is the output of a call that the reply before it ends in."""
    call = call_in(reply)
    if not call or call.is_to_the_user:
        return False
    return call.is_certain or bool(_OUTPUT.match(answer)) or answer.rstrip().endswith(_SHELL_PROMPT)
