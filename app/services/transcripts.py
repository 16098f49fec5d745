"""The main branch, message by message, and the pins on it."""

from app import jsontext, views
from app.core.layout import form_of
from app.core.messages import Reading
from app.core.state import Passage
from app.dialects import DIALECTS
from app.dialects.context import shortened
from app.errors import NotFound
from app.services import branches
from app.services.access import ConversationRef
from app.services.branches import Standing
from app.services.pages import Page, moment
from app.services.windows import Windows
from app.store import exchanges, marks, messages
from app.store.database import Connection
from app.store.messages import Node


def page_of(
    connection: Connection,
    windows: Windows,
    ref: ConversationRef,
    query: str | None,
    start: int | None,
    newest_first: bool,
    page: Page,
) -> views.MessageList:
    standing = branches.standing(connection, windows, ref.find(connection))
    if page.cursor:
        start = page.next_position(newest_first)
    nodes = messages.page(connection, standing.conversation.pk, query, start, newest_first, page.limit + 1)
    nodes, cursor = page.cut(nodes, lambda node: node.entry.position)
    recalled = _recalled(connection, standing, nodes)
    return views.MessageList(
        [_view(standing, node, recalled.get(node.entry.id, [])) for node in nodes], cursor
    )


def set_pin(connection: Connection, ref: ConversationRef, message_id: str, pinned: bool) -> None:
    """A pin holds a turn, so removing it from any message of that turn frees the turn."""
    conversation = ref.lock(connection)
    node = messages.by_id(connection, conversation.pk, message_id)
    if not node:
        raise NotFound(f"The conversation {ref.id} has no message {message_id}.", code="message_not_found")
    if pinned:
        return marks.add_pin(connection, conversation.pk, node.entry.anchor)
    history = messages.history_through(
        connection, conversation.pk, conversation.head_id if node.on_main else message_id
    )
    for pin in marks.pinned(connection, conversation.pk):
        if pin.turn == node.entry.turn and history.holds(pin):
            marks.remove_pin(connection, conversation.pk, pin.id)
    return None


def _view(standing: Standing, node: Node, recalled: list[views.Recalled]) -> views.StoredMessage:
    dialect, plan, entry = DIALECTS[standing.conversation.api], standing.plan, node.entry
    message, span = jsontext.loads(node.body), plan.span_at(entry.position)
    form = form_of(entry, plan.state.shape) if span and not span.verbatim else None
    return views.StoredMessage(
        id=entry.id,
        position=entry.position,
        turn=entry.turn,
        in_context=bool(span),
        pinned=entry.turn in plan.situation.pinned,
        shortened=bool(form),
        role=entry.role,
        message=message,
        parts=_parts(dialect.read(message)),
        sent_parts=_parts(dialect.read(shortened(dialect, message, form))) if form else None,
        recalled=recalled,
        created_at=moment(node.created_at),
    )


def _parts(reading: Reading) -> list[views.MessagePart]:
    shown = [part for part in reading.parts if part.text or part.kind != "text"]
    return [views.MessagePart(part.kind, part.text, part.name, part.call_id) for part in shown]


def _recalled(
    connection: Connection, standing: Standing, nodes: list[Node]
) -> dict[str, list[views.Recalled]]:
    """By reply: the passages that were quoted for it."""
    replies = [node.entry.position for node in nodes if node.entry.role == "assistant"]
    passages: dict[str, tuple[Passage, ...]] = {}
    for exchange in exchanges.at(connection, standing.conversation.pk, replies):
        recall = exchange.outcome.state.recall
        passages[exchange.anchor.id] = recall.passages if recall else ()
    read = DIALECTS[standing.conversation.api].read_encoded
    quoted = standing.branch.history.pick(
        {passage.position for each in passages.values() for passage in each}
    )
    texts = {entry.id: (entry, read(body).transcript) for entry, body in quoted}

    def view(passage: Passage) -> views.Recalled:
        entry, text = texts[passage.message_id]
        return views.Recalled(
            entry.id, entry.position, entry.turn, entry.role, text[passage.start : passage.stop]
        )

    return {
        reply: [view(each) for each in found if each.message_id in texts] for reply, found in passages.items()
    }
