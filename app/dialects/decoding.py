"""Decoding what an upstream wrote. It has been paid for, so it is read as leniently as clients read it."""

import json
import math
from abc import abstractmethod

from app import jsontext
from app.dialects.base import Assembler, Reply
from app.errors import UnreadableReply
from app.jsontext import Json


def decode_reply(data: bytes) -> Json | None:
    """Decode an object, with U+FFFD for a cut character and null for an infinite number. None: no JSON."""
    try:
        return jsontext.as_object(jsontext.loads(data))
    except (ValueError, RecursionError):
        text = data.decode("utf-8-sig", "replace")
    try:
        return jsontext.as_object(json.loads(text, strict=False, parse_constant=_finite, parse_float=_finite))
    except (ValueError, RecursionError):
        return None


def _finite(literal: str) -> float | None:
    return number if math.isfinite(number := float(literal)) else None


class JsonAssembler(Assembler):
    """An assembler of JSON events. It returns no reply that lacks a piece."""

    _has_hole = False

    def decode(self, data: bytes) -> Json:
        """Decode an event. Text that does not even start as an object is some server's keep-alive."""
        event = decode_reply(data)
        if event is None:
            self._has_hole |= data.startswith(b"{")
        return event or {}

    def reply(self) -> Reply:
        if self._has_hole:
            raise UnreadableReply(
                "The upstream sent an event that is not JSON, so this reply was not stored."
            )
        return self.assemble()

    @abstractmethod
    def assemble(self) -> Reply: ...
