"""Refs, which are the short ids by which a note points to the text that it replaces.

A ref is made from a message's id alone, so a note has the same bytes on every replica and in every fork. A
ref grants no access: whoever fetches it passes the same checks as any other reader.
"""

import re
from typing import NamedTuple

_ID_CHARACTERS = 16
_REF = re.compile(rf"\W*(?:ref:)?([0-9a-f]{{{_ID_CHARACTERS}}})(?:x([1-9][0-9]{{0,8}}))?\W*")


class Ref(NamedTuple):
    """A reference to one message, or to several consecutive messages that end with it."""

    id_prefix: str
    messages: int


def ref_to(message_id: str, messages: int = 1) -> str:
    """Return the ref for a message, or for the `messages` consecutive messages that end with it."""
    return f"ref:{message_id[:_ID_CHARACTERS]}{f'x{messages}' if messages > 1 else ''}"


def read_ref(text: str) -> Ref | None:
    """Read a ref as a model might copy it: with or without its label, and with punctuation around it."""
    found = _REF.fullmatch(text)
    return Ref(found[1], int(found[2] or 1)) if found else None
