"""The shortened forms of messages, and the notes for them. Each says what it left out, and holds a ref."""

from collections.abc import Sequence

from app import jsontext
from app.core.tokens import characters_within, estimate

CLEARED_TOKENS = 12
"""What the stored sizes of messages allow for the note in place of a cleared output."""
REF_TOKENS = 9
"""What that note's ref adds."""
NOTE_TOKENS = 45
"""The size of a note that is a message of its own."""
BULKY_CHARACTERS = 400
_KEPT_CHARACTERS = 120
_MARK_TOKENS = 32


def cleared_note(ref: str) -> str:
    return f"[Cutline cleared this old tool output to save room. {ref}]"


def cleared_output(text: str, ref: str) -> str:
    return cleared_note(ref) if estimate(text) > CLEARED_TOKENS + REF_TOKENS else text


def attachment_note(kind: str, ref: str) -> str:
    return f"[Cutline left out an old {kind}, as the provider takes no more in one request. {ref}]"


def omitted_note(messages: int, ref: str) -> str:
    what = "a message that is" if messages == 1 else f"{messages} earlier messages that are"
    return f"[Cutline left out {what} too long for the window. {ref}]"


def steps_note(steps: int, ref: str) -> str:
    what = "first step" if steps == 1 else f"first {steps} steps"
    return f"[Cutline left out your {what} on this request to save room. Go on from here. {ref}]"


def without_middle(text: str, tokens: int, ref: str) -> str:
    if estimate(text) <= tokens:
        return text
    half = characters_within(text, tokens - _MARK_TOKENS) // 2
    mark = f"[… Cutline left out {len(text) - 2 * half} characters here, {ref} …]"
    return f"{text[:half]}\n{mark}\n{text[len(text) - half :]}"


def shortened_arguments(arguments: str, ref: str) -> str:
    """Cut the long values short. A JSON object stays one, since upstreams parse arguments."""
    if len(arguments) <= BULKY_CHARACTERS:
        return arguments
    fields = jsontext.loads_object(jsontext.utf8(arguments))
    if not fields:
        return _start_of(arguments, ref)
    for name, value in fields.items():
        text = value if isinstance(value, str) else jsontext.dumps(value).decode()
        if len(text) > 2 * _KEPT_CHARACTERS:
            fields[name] = _start_of(text, ref)
    return jsontext.dumps(fields).decode()


def fair_share(sizes: Sequence[int], room: float) -> int:
    """Find the largest cap under which the sizes add up to the room: small items stay whole."""
    for done, size in enumerate(sorted(sizes)):
        share = room / (len(sizes) - done)
        if size > share:
            return max(int(share), 0)
        room -= size
    return max(sizes, default=0)


def _start_of(text: str, ref: str) -> str:
    return f"{text[:_KEPT_CHARACTERS]}[… Cutline left out {len(text) - _KEPT_CHARACTERS} characters, {ref}]"
