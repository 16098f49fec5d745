"""Recognising aider, as seen in version 0.86.2.

No header identifies it. It sends the user's files in turns that it makes up, with canned assistant replies.
"""

import re

from app.clients.base import KnownClient, RequestHeaders, instructions_text
from app.core.client import SideKind
from app.core.history.message import ParsedMessage
from app.dialects.requests import RequestBody

_SUMMARY = "I spoke to you previously about a number of things."
_MADE_UP = re.compile(
    r"(?P<map>(?:I am working with you on code in a git repository.\s)?"
    r"(?:Here|Below here) are summaries of)"
    r"|(?P<references>Here are some READ ONLY files)"
    r"|(?P<files>(?:I have|These files have been) \*added these files to the chat\*"
    r"|I am not sharing (?:any|the full)"
    r"|Don't try and edit any existing code without asking|These are some files we have been discussing)"
    r"|(?P<first_example>(?:Change get_factorial\(\) to use math.factorial"
    r"|Replace is_prime with a call to sympy.|Change the greeting to be more casual)\Z)"
    r"|(?P<second_example>Refactor hello\(\) into its own file.\Z)"
    r"|(?P<after_examples>I switched to a new code base. Please don't consider the above files)"
)
_ACKNOWLEDGEMENT = re.compile(
    rb"Ok, (?:I won't try and edit those files without|I will use these (?:files|images) as references"
    rb"|any changes I propose will be to those files|based on your requests I will suggest which files"
    rb"|I will use that as the true, current contents)"
)
_INSTRUCTIONS = re.compile(
    rb"Act as an expert (?:software developer|code analyst|architect engineer)\b"
    rb"|\*Briefly\* summarize this partial conversation"
    rb"|expert software engineer that generates concise, one-line Git"
)
_AUTOMATIC = re.compile(
    r"I committed the changes with git hash|I updated the files\.\Z|I ran this command:\n"
    r"|I didn't see any properly formatted edits|I added these files to the chat: |# Fix any errors below"
    r"|# \d+ SEARCH/REPLACE blocks? failed"
)
_SHORT_BYTES, _MESSAGES_AT_EACH_END = 400, 12


class Aider(KnownClient):
    name = "aider"
    coding_agent = True
    makes_up_turns = True
    signature = re.compile(
        r"\A(?:Here are summaries of some files|I have \*added these files|I am not sharing)"
    )

    def sent(self, headers: RequestHeaders, request: RequestBody) -> bool:
        instructions = request.instructions
        first = instructions.messages[0] if instructions.messages else instructions.field
        opening = _INSTRUCTIONS.search(memoryview(first)[:_SHORT_BYTES]) if first else None
        # Any application may start a prompt with "Act as an expert", so that opening counts only together
        # with one of aider's made-up turns.
        if opening and not opening[0].startswith(b"Act"):
            return True
        bodies = request.bodies
        ends = [
            *bodies[:_MESSAGES_AT_EACH_END],
            *bodies[max(len(bodies) - _MESSAGES_AT_EACH_END, _MESSAGES_AT_EACH_END) :],
        ]
        if _ACKNOWLEDGEMENT.search(b"".join([body for body in ends if len(body) < _SHORT_BYTES])):
            return True
        return bool(opening) and any(b"I am not sharing " in bytes(body)[:_SHORT_BYTES] for body in ends)

    def side_kind(self, headers: RequestHeaders, request: RequestBody) -> SideKind | None:
        if len(request.bodies) > 1:
            return None
        opening = instructions_text(request.instructions)[:200]
        return (
            "summary" if "*Briefly* summarize" in opening else "other" if "one-line Git" in opening else None
        )

    def made_up(self, message: ParsedMessage) -> str | None:
        if message.role != "user" or not message.parts:
            return None
        if message.parts[0].text.startswith("Image file: ") and message.has("media"):
            return "images"
        found = _MADE_UP.match(message.parts[0].text)
        return found.lastgroup if found else None

    def words(self, message: ParsedMessage) -> str:
        return "" if self.begins_chapter(message) else super().words(message)

    def is_automatic(self, message: ParsedMessage) -> bool:
        return bool(_AUTOMATIC.match(message.text))

    def begins_chapter(self, message: ParsedMessage) -> bool:
        return message.role == "user" and message.text.startswith(_SUMMARY)
