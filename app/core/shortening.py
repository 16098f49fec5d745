"""The shortened forms of messages, and the notes that say what was left out and hold a ref to it."""

import re
from collections.abc import Sequence
from typing import Any

from app import jsontext
from app.core.tokens import characters_within, estimate

CLEARED_TOKENS = 12
"""The tokens that stored message sizes assume for the note that replaces a cleared output."""
REF_TOKENS = 9
"""The tokens that the ref adds to that note."""
NOTE_TOKENS = 45
"""The size of a note that is a message of its own."""
BULKY_CHARACTERS = 400
_LONGEST_VALUE = 240
_MARK_TOKENS = 32
COMMAND_FIELDS = ("command", "cmd")
PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")
_SCRIPTED_COMMAND = re.compile(r"""\bcmd["']?\s*:\s*["'`]([^\n\\]+)""")
_COMMAND_CHARACTERS, _MOST_FILES = 48, 3


def cleared_note(ref: str) -> str:
    return f"[Cutline cleared this old tool output to save room. {ref}]"


def cleared_output(text: str, ref: str) -> str:
    return cleared_note(ref) if estimate(text) > CLEARED_TOKENS + REF_TOKENS else text


def attachment_note(kind: str, ref: str) -> str:
    return f"[Cutline left out an old {kind}, as the provider takes no more in one request. {ref}]"


def omitted_note(messages: int, ref: str) -> str:
    what = "a message that is" if messages == 1 else f"{messages} earlier messages that are"
    return f"[Cutline left out {what} too long for the window. {ref}]"


def steps_note(steps: int, ref: str, logged: bool) -> str:
    what = "first step" if steps == 1 else f"first {steps} steps"
    advice = "Fetch or read again any output that you need." if logged else "Go on from here."
    return f"[Cutline left out your {what} on this request to save room. {advice} {ref}]"


def without_middle(text: str, tokens: int, ref: str) -> str:
    """Shorten a text to about `tokens` by replacing its middle with a note."""
    if estimate(text) <= tokens:
        return text
    half = characters_within(text, tokens - _MARK_TOKENS) // 2
    mark = f"[… Cutline left out {len(text) - 2 * half} characters here, {ref} …]"
    return f"{text[:half]}\n{mark}\n{text[len(text) - half :]}"


def shortened_arguments(arguments: str, ref: str) -> str:
    """Replace a call's long values with notes.

    Models imitate their earlier calls, so each value keeps its type, and is either whole or only a note.
    """
    if len(arguments) <= BULKY_CHARACTERS:
        return arguments
    if arguments.lstrip().startswith(("{", "[")):
        try:
            return jsontext.dumps(_shortened(jsontext.loads(jsontext.utf8(arguments)), ref)).decode()
        except (ValueError, RecursionError):
            # Upstreams parse a call's arguments, so arguments that look like JSON are replaced by valid JSON.
            return jsontext.dumps({"note": _text_note(arguments, "", ref)}).decode()
    command = _SCRIPTED_COMMAND.search(arguments)
    return _text_note(arguments, command[1] if command else "", ref)


def fair_share(sizes: Sequence[int], room: float) -> int:
    """Return the largest cap for which the capped sizes fit in `room`. Smaller items stay whole."""
    for done, size in enumerate(sorted(sizes)):
        share = room / (len(sizes) - done)
        if size > share:
            return max(int(share), 0)
        room -= size
    return max(sizes, default=0)


def _shortened(value: Any, ref: str, is_command: bool = False) -> Any:
    if isinstance(value, str):
        return _text_note(value, value if is_command else "", ref) if len(value) > _LONGEST_VALUE else value
    if isinstance(value, dict):
        return {name: _shortened(item, ref, name in COMMAND_FIELDS) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [_shortened(item, ref, is_command) for item in value]
    size = len(jsontext.dumps(items))
    if len(items) < 2 or size <= BULKY_CHARACTERS:
        return items
    # The list is replaced by one item of the same shape, if that item has a string to hold the note.
    example = _with_notes(value[0], f"[Cutline left out your list of {len(value)} items, {ref}]")
    return [example] if example != value[0] and len(jsontext.dumps(example)) < size else items


def _with_notes(value: Any, note: str) -> Any:
    """Return a value with the note in place of each string."""
    if isinstance(value, dict):
        return {name: _with_notes(item, note) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_notes(item, note) for item in value[:1]]
    return note if isinstance(value, str) else value


def _text_note(text: str, command: str, ref: str) -> str:
    """Return the note that replaces a long text.

    For a patch or a command, the note names the files or quotes the start, because no other field of the call
    shows what it did.
    """
    about = ""
    if text.find("*** Begin Patch", 0, _LONGEST_VALUE) >= 0 and (files := PATCHED_FILE.findall(text)):
        about = f": a patch to {', '.join(files[:_MOST_FILES])}{' and more' if files[_MOST_FILES:] else ''}"
    elif command:
        about = f": a command that began `{command[:_COMMAND_CHARACTERS].partition(chr(10))[0]}`"
    return f"[Cutline left out {len(text)} characters that you wrote here{about[:_LONGEST_VALUE]}, {ref}]"
