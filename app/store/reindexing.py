"""What migrations ask of the application. A released one is never edited, so these signatures must stay."""

from typing import cast

from app.core.history.message import Api
from app.dialects import DIALECTS
from app.store import search


def terms_if_escaped(api: str, conversation: int, body: bytes) -> str | None:
    """Give a stored message's indexed text, if the arguments of one of its calls hold an escape."""
    message = DIALECTS[cast(Api, api)].parse_encoded(body)
    if not any(part.kind == "call" and "\\" in part.text for part in message.parts):
        return None
    return search.document(conversation, search.terms_of(message.transcript))
