"""What can be read from a request about the client that sent it."""

import re
from collections.abc import Mapping
from typing import Literal

from app import jsontext
from app.core.client import Client
from app.dialects.content import strings_in
from app.dialects.requests import RequestBody
from app.jsontext import Encoded

RequestHeaders = Mapping[bytes, bytes]
SideKind = Literal["title", "suggestion", "question", "summary", "warm_up", "other"]


class KnownClient(Client):
    """A client that Cutline recognises. Where its markers do not match, as in a version that has changed
    them, each method finds nothing, and the request is served as any other client's is.
    """

    name: str

    def sent(self, headers: RequestHeaders, request: RequestBody) -> bool:
        """Tell whether a request is this client's."""
        raise NotImplementedError

    def conversation_id(self, headers: RequestHeaders) -> bytes | None:
        return None

    def parent_id(self, headers: RequestHeaders) -> bytes | None:
        """Give the id of the conversation that started this one, for a subagent."""
        return None

    def side_kind(self, headers: RequestHeaders, request: RequestBody) -> SideKind | None:
        """Tell what a request is for, if it is no part of the conversation."""
        return None

    def window_number(self, headers: RequestHeaders) -> int:
        """Tell how often the client says that it has compacted this conversation."""
        return 0

    def folder(self, headers: RequestHeaders, request: RequestBody) -> str | None:
        """Give the working folder's path."""
        return None


def text_of(body: Encoded, request: RequestBody) -> str:
    """Give a message's text, which has been checked already."""
    return request.dialect.parse_encoded(body).text


def instructions_text(request: RequestBody) -> str:
    return "\n".join(strings_in(jsontext.loads(request.instructions.encoded())))


def first_match(pattern: re.Pattern[str], request: RequestBody) -> str | None:
    """Search the instructions and the opening messages, and give the pattern's first group."""
    texts = [instructions_text(request), *(text_of(body, request) for body in request.bodies[:8])]
    return next((found[1] for text in texts if (found := pattern.search(text))), None)
