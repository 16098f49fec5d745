"""Working out anew what is stored beside a history: its terms, and what describes its conversation."""

from collections.abc import Mapping
from typing import Any, cast

from app import clients
from app.clients.base import opening_texts
from app.core.client import ANY_CLIENT
from app.core.history.branch import History
from app.core.history.message import Api
from app.core.history.naming import resume_key, title_of
from app.dialects import DIALECTS
from app.dialects.requests import Instructions
from app.jsontext import utf8
from app.store import search


def terms_if_escaped(api: str, conversation: int, body: bytes) -> str | None:
    """Return a stored message's indexed text, if the arguments of one of its calls hold an escape."""
    message = DIALECTS[cast(Api, api)].parse_encoded(body)
    if not any(part.kind == "call" and "\\" in part.text for part in message.parts):
        return None
    return search.document(conversation, search.terms_of(message.transcript))


def described(
    row: Mapping[str, Any], instructions: bytes, opening: list[bytes], closing: list[bytes]
) -> dict[str, Any]:
    """Work out a conversation's client, project, parent, title and resume key, from its history's ends."""
    dialect, given = DIALECTS[row["api"]], Instructions.decode(instructions)
    texts = list(opening_texts(dialect, given, opening))
    known = clients.author_of(texts)
    client, parse = known or ANY_CLIENT, dialect.parse_encoded
    start, end = (
        History([], []).extended([parse(body) for body in each], each) for each in (opening, closing)
    )
    title = title_of(start, parse, client) or row["title"].decode("utf-8", "surrogatepass")
    project = known and known.project(texts)
    owner = {name: row[name] for name in ("workspace", "agent", "api", "user_digest")}
    return {
        "client": client.name,
        "project": project and utf8(project),
        "parent_id": known and known.parent_in(row["id"]),
        "title": utf8(title),
        "title_terms": search.terms_of(title),
        "resume_key": resume_key(owner, end, len(end) - 1, parse, client),
    }
