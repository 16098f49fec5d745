"""The main branch, message by message, and the pins on it."""

from collections.abc import Mapping
from typing import Literal

from app import jsontext, lanes
from app.core.client import Client
from app.core.cuts import Pin, PinScope
from app.core.history.message import ParsedMessage
from app.core.planning import planner
from app.core.planning.digest.entries import Entry
from app.core.planning.plan import Plan
from app.core.planning.state import Passage, Recall
from app.dialects import DIALECTS
from app.dialects.base import Dialect
from app.dialects.rendering import in_form
from app.errors import NotFound
from app.services.access import ConversationRef
from app.services.pages import Page, moment
from app.services.runtime import Runtime
from app.store import exchanges, listings, messages, pins
from app.store.db.database import Connection
from app.store.messages import MessageRow
from app.views import conversations as views


async def page_of(
    runtime: Runtime,
    ref: ConversationRef,
    query: str | None,
    start: int | None,
    newest_first: bool,
    page: Page,
    chapters: int | Literal["all"] | None = None,
) -> views.MessageList:
    """List messages, each with what the model is sent of it: by default those of the main branch."""

    def read(connection: Connection) -> views.MessageList:
        conversation = ref.find(connection)
        current = conversation.closed_chapters + 1
        spans_chapters = current > 1 and (chapters == "all" or (query and not chapters))
        only = None if spans_chapters else chapters if isinstance(chapters, int) else current
        place = page.next_place(newest_first) or (None if start is None else (None, start))
        first = (place[0] or only or current, place[1]) if place else None
        listing = listings.Listing(current, only, query, first, newest_first)

        def chapter_of(row: MessageRow) -> int:
            return only or row.chapter or current

        rows, cursor = page.cut(
            listings.page(connection, conversation.pk, listing, page.limit + 1),
            lambda row: row.meta.position if only else f"{chapter_of(row)}-{row.meta.position}",
        )
        plan = planner.plan(runtime.snapshots.between_requests(connection, conversation).input)
        dialect, recalled = DIALECTS[conversation.api], _recalled(connection, conversation.pk, plan, rows)
        digested: dict[int, list[Entry]] = {}
        for entry in plan.digest.entries:
            digested.setdefault(entry.position, []).append(entry)
        return views.MessageList(
            [
                _view(dialect, plan, row, chapter_of(row), digested, recalled.get(row.meta.id, []))
                for row in rows
            ],
            cursor,
        )

    if query:
        await runtime.indexer.catch_up((await runtime.transactions.read(ref.find, lanes.LOOP)).pk)
    return await runtime.transactions.read(read, lanes.SCAN if query else lanes.REST)


async def set_pin(runtime: Runtime, ref: ConversationRef, message_id: str, scope: PinScope | None) -> None:
    """Pin a message or its turn. With no scope, free the message if it has its own pin, and else its turn."""

    def write(connection: Connection) -> None:
        conversation = ref.lock(connection)
        row = messages.by_id(connection, conversation.pk, message_id)
        if not row:
            raise NotFound(
                f"The conversation {ref.id} has no message {message_id}.", code="message_not_found"
            )
        if scope:
            return pins.add(connection, conversation.pk, Pin(row.meta.anchor, scope))
        held = pins.of(connection, conversation.pk)
        if Pin(row.meta.anchor, "message") in held:
            return pins.remove(connection, conversation.pk, message_id)
        history = messages.history_through(
            connection, conversation.pk, conversation.head_id if row.on_main else message_id
        )
        for anchor, its_scope in held:
            if its_scope == "turn" and anchor.turn == row.meta.turn and history.holds(anchor):
                pins.remove(connection, conversation.pk, anchor.id)
        return None

    await runtime.transactions.write(write)


def _view(
    dialect: Dialect,
    plan: Plan,
    row: MessageRow,
    chapter: int,
    digested: Mapping[int, list[Entry]],
    recalled: list[views.Recalled],
) -> views.StoredMessage:
    entries = digested.get(row.meta.position, []) if row.on_main else []
    meta, message = row.meta, jsontext.loads(row.body)
    span = plan.span_at(meta.position) if row.on_main else None
    parsed = dialect.parse(message)
    form, sent = None, None
    if span:
        # The model gets the client's present wording, if that differs.
        history = plan.input.history
        [present], [body] = (
            history.read(meta.position, meta.position + 1) if history.rewording else ([meta], [row.body])
        )
        form, sent = plan.form_of(present, span), jsontext.loads(body) if body else None
        if form and sent:
            whole, sent = sent, in_form(dialect, plan.input, sent, form)
            form = form if sent != whole else None
    scope: PinScope | None = None
    if row.on_main and (meta.turn in plan.input.pinned or meta.position in plan.input.pinned_messages):
        scope = "message" if meta.position in plan.input.pinned_messages else "turn"
    return views.StoredMessage(
        id=meta.id,
        position=meta.position,
        chapter=chapter,
        turn=meta.turn,
        in_context=bool(span and sent),
        pinned=bool(scope),
        pin_scope=scope,
        standing=bool(span and span.piece and sent),
        kept_as=list(dict.fromkeys(plan.kept_as.get(meta.position, ()))) if span and sent else [],
        in_digest=any(entry.whole for entry in entries),
        in_work_log=any(entry.in_log for entry in entries),
        shortened=bool(form and sent),
        role=meta.role,
        message=message,
        parts=_parts(parsed),
        user_words=_user_words(plan.input.client, parsed),
        sent_parts=_parts(dialect.parse(sent)) if sent and sent != message else None,
        recalled=recalled,
        created_at=moment(row.created_at),
    )


def _user_words(client: Client, message: ParsedMessage) -> str | None:
    if message.role == "assistant" or not client.name:
        return None
    words = client.words_in_notice(message.text) if message.role == "system" else client.words(message)
    return None if words.strip() == message.text.strip() else words


def _parts(message: ParsedMessage) -> list[views.MessagePart]:
    shown = [part for part in message.parts if part.text or part.kind != "text"]
    return [views.MessagePart(part.kind, part.text, part.name, part.call_id) for part in shown]


def _recalled(
    connection: Connection, pk: int, plan: Plan, rows: list[MessageRow]
) -> dict[str, list[views.Recalled]]:
    """Return, by reply, the passages that were quoted for it."""
    replies = [row.meta.position for row in rows if row.meta.role == "assistant"]
    recalls = {each.anchor.id: each.stats.state.recall for each in exchanges.at(connection, pk, replies)}
    positions = {passage.position for recall in recalls.values() if recall for passage in recall.passages}
    quoted = {meta.id: (meta, plan.input.parse(body)) for meta, body in plan.input.history.pick(positions)}

    def view(recall: Recall, passage: Passage) -> views.Recalled:
        meta, message = quoted[passage.message_id]
        text = message.transcript if recall.unescaped else message.written_out(str)
        return views.Recalled(
            meta.id, meta.position, meta.turn, meta.role, text[passage.start : passage.stop]
        )

    return {
        reply: [view(recall, each) for each in recall.passages if each.message_id in quoted]
        for reply, recall in recalls.items()
        if recall
    }
