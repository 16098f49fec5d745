"""Recognising side requests, and requests that begin a new chapter of a conversation.

A side request, such as one for a title, is stored off the main branch. A chapter begins when the client
compacts its own history.
"""

import re

from app.clients.base import instructions_text
from app.core.client import Client, SideKind
from app.core.history import gist, steps
from app.core.history.branch import History
from app.core.history.identity import id_after
from app.core.history.naming import title_of
from app.dialects.base import member
from app.services.proxy.parse import ParsedRequest
from app.services.snapshots import main_history
from app.store import exchanges, messages
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

_ASKS_FOR_TITLE = re.compile(
    r"\b(generate|write|create|give|suggest|provide)\b[^.\n]{0,40}\btitle\b[^.\n]{0,40}"
    r"\b(for|summari[sz]\w+|describ\w+|based on) (this|the|our)( following| above)? "
    r"(chat|conversation|thread)( history| below| above)?\b(?! \w)|\bYou are a title generator\b",
    re.IGNORECASE,
)
_SUMMARY = re.compile(
    r"summary of (the|our|this)|(conversation|chat) summary"
    r"|(previous|earlier|prior) conversation|<\w*summary>",
    re.IGNORECASE,
)
_OPENING_MESSAGES, _KEPT_MESSAGES = 4, 400
_SHORTEST_QUOTE = 12


def declared_side(request: ParsedRequest) -> SideKind | None:
    """Return the kind of side request, if the request alone shows that it is one."""
    caps = (
        [member(request.fields, name) for name in request.dialect.cap_fields]
        if (request.reply_cap or 0) < 2
        else []
    )
    if 0 in caps or (1 in caps and request.sender):
        return "warm_up"
    if request.sender and (kind := request.sender.side_kind(request.client.all_headers, request)):
        return kind
    if (
        request.conversation_id
        and request.history
        and request.history.last.last_reply < 0
        and "tools" not in request.fields
    ):
        texts = [
            instructions_text(request.instructions),
            request.dialect.parse_encoded(request.bodies[0]).text,
        ]
        if any(_ASKS_FOR_TITLE.search(text, 0, 500) for text in texts):
            return "title"
    return None


def starts_apart(
    connection: Connection,
    request: ParsedRequest,
    conversation: ConversationRecord,
    history: History,
    client: Client,
) -> bool:
    """Tell whether a history starts differently from the main branch, and continues no stored exchange."""
    if conversation.head_position < 0 or history[0].id == conversation.root_id:
        return False
    if exchanges.nearest(connection, conversation.pk, history):
        return False
    if conversation.turns > 1:
        return True
    # A request for a title quotes the user's question. If it was stored first and this request holds the
    # question itself, this request must replace it on the main branch.
    parse, main = request.dialect.parse_encoded, main_history(connection, conversation)
    asked = title_of(history, parse, client)
    first = [
        " ".join(message.text.split()) for _, message in steps.read(main, parse, 0, steps.lead_end(main, 1))
    ]
    return not (asked and any(asked in text and not text.startswith(asked) for text in first))


def begins_chapter(
    connection: Connection,
    request: ParsedRequest,
    conversation: ConversationRecord,
    history: History,
    shared: int,
    client: Client,
) -> bool:
    """Tell whether a history that leaves the main branch at `shared` is the client's compaction of it."""
    parse, sender = request.dialect.parse_encoded, request.sender
    if (
        sender
        and sender.window_number(request.client.all_headers)
        > exchanges.decode(conversation.latest).window_number
    ):
        return True
    marked = sender or history.last.lasting_turn
    unshared = steps.read(history, parse, shared, shared + _KEPT_MESSAGES if marked else 0)
    if any(message.lasting or client.begins_chapter(message) for _, message in unshared):
        return True
    if shared or not request.conversation_id:
        return False
    if (root := messages.by_id(connection, conversation.pk, history[0].id)) and root.chapter:
        # The client has gone back to before its compaction, and the chapter since then must not be lost.
        return True
    opening = " ".join(
        [
            message.text
            for _, message in steps.read(history, parse, 0, _OPENING_MESSAGES)
            if message.role != "system"
        ]
    )
    continued = exchanges.nearest(connection, conversation.pk, history)
    return (
        _holds_end_of_main(request, main_history(connection, conversation), bool(continued))
        or _quotes_side_reply(connection, request, conversation, " ".join(opening.split()))
        or bool(continued and _SUMMARY.search(opening, 0, 1000) and not _SUMMARY.search(conversation.title))
    )


def _holds_end_of_main(request: ParsedRequest, main: History, continued: bool) -> bool:
    """Tell whether a history holds the main branch's last two messages, with less before them."""

    def is_at(position: int, index: int) -> bool:
        return id_after(main[position - 1].id, request.facts[index].identity) == main[position].id

    head = main.last.position
    for index in range(min(len(request.facts), head, _KEPT_MESSAGES) - 1, 0, -1):
        if is_at(head, index) and is_at(head - 1, index - 1):
            # A client that drops its oldest message on every turn must not begin a chapter each time.
            return continued or not is_at(head - index, 0)
    return False


def _quotes_side_reply(
    connection: Connection, request: ParsedRequest, conversation: ConversationRecord, opening: str
) -> bool:
    """Tell whether a history's opening quotes the reply to a recent side request, such as for a summary."""
    for kind, exchange in exchanges.side_requests(connection, conversation.pk, None, 2):
        row = messages.by_id(connection, conversation.pk, exchange.anchor.id)
        reply_texts = (
            gist.answered(request.dialect.parse_encoded(row.body))
            if row and kind in ("summary", "other")
            else ()
        )
        if reply_texts and len(reply_texts[0].split()) >= _SHORTEST_QUOTE and reply_texts[0] in opening:
            return True
    return False
