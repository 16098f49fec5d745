"""The shortened forms of tool outputs and call arguments. Each says what it left out."""

from collections.abc import Sequence

from app import jsontext
from app.core.tokens import characters_within, estimate

CLEARED_OUTPUT = "[Cutline cleared this old tool output to save room.]"
CLEARED_TOKENS = estimate(CLEARED_OUTPUT)
BULKY_CHARACTERS = 400
_KEPT_CHARACTERS = 120
_MARK_TOKENS = 20


def cleared_output(text: str) -> str:
    return CLEARED_OUTPUT if estimate(text) > CLEARED_TOKENS else text


def without_middle(text: str, tokens: int) -> str:
    if estimate(text) <= tokens:
        return text
    half = characters_within(text, tokens - _MARK_TOKENS) // 2
    mark = f"[… Cutline left out {len(text) - 2 * half} characters here …]"
    return f"{text[:half]}\n{mark}\n{text[len(text) - half :]}"


def shortened_arguments(arguments: str) -> str:
    """Cut the long values short. A JSON object stays one, since upstreams parse arguments."""
    if len(arguments) <= BULKY_CHARACTERS:
        return arguments
    fields = jsontext.loads_object(jsontext.utf8(arguments))
    if not fields:
        return _start_of(arguments)
    for name, value in fields.items():
        text = value if isinstance(value, str) else jsontext.dumps(value).decode()
        if len(text) > 2 * _KEPT_CHARACTERS:
            fields[name] = _start_of(text)
    return jsontext.dumps(fields).decode()


def fair_share(sizes: Sequence[int], room: float) -> int:
    """Find the largest cap under which the sizes add up to the room: small items stay whole."""
    for done, size in enumerate(sorted(sizes)):
        share = room / (len(sizes) - done)
        if size > share:
            return max(int(share), 0)
        room -= size
    return max(sizes, default=0)


def _start_of(text: str) -> str:
    return f"{text[:_KEPT_CHARACTERS]}[… Cutline left out {len(text) - _KEPT_CHARACTERS} characters]"
