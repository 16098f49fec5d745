"""What a request tells of the project and the parent that its conversation belongs to."""

from urllib.parse import unquote_to_bytes

from app.clients.base import opening_texts
from app.names import LONGEST_NAME, foreign_id
from app.services.proxy.parse import ParsedRequest


def relations(request: ParsedRequest) -> dict[str, str | None]:
    """Give a conversation's `project` and `parent_id`. Neither ever fails a request."""
    headers, sender = request.client.all_headers, request.sender
    project: str | None = unquote_to_bytes(headers.get(b"x-project", b"")).decode(errors="replace").strip()
    if sender and not project:
        project = sender.project(opening_texts(request.dialect, request.instructions, request.bodies))
    parent = (sender and sender.parent_id(headers)) or headers.get(b"x-parent-session-id")
    return {
        "project": project[:LONGEST_NAME] if project else None,
        "parent_id": foreign_id(parent.decode("latin-1")) if parent else None,
    }
