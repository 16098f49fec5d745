"""Decodes an upstream's replies. They have been paid for, so they are read as leniently as clients do."""

import json
import math
from abc import abstractmethod

from app import jsontext
from app.dialects.base import Assembler, Reply
from app.errors import UnreadableReply
from app.jsontext import Json


def decode_reply(data: bytes) -> Json | None:
    """Decode a JSON object leniently, or return None if the data is not JSON.

    Invalid UTF-8 becomes U+FFFD, and a number that is not finite becomes null.
    """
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
    """An assembler of JSON events. If an event could not be decoded, `reply` raises UnreadableReply."""

    _lost_an_event = False

    def decode(self, data: bytes) -> Json:
        """Decode an event. Data that does not start with `{` is taken for a keep-alive, and is no error."""
        event = decode_reply(data)
        if event is None:
            self._lost_an_event |= data.startswith(b"{")
        return event or {}

    def reply(self) -> Reply:
        if self._lost_an_event:
            raise UnreadableReply(
                "The upstream sent an event that is not JSON, so this reply was not stored."
            )
        return self.assemble()

    @abstractmethod
    def assemble(self) -> Reply:
        """Build the reply from the decoded events."""
