"""The main branch, message by message, and the pins on it."""

from typing import Literal

from app import lanes
from app.core.cuts import Pin, PinScope
from app.errors import NotFound
from app.services.access import ConversationRef
from app.services.conversations.message_views import describe
from app.services.pages import Page
from app.services.runtime import Runtime
from app.store import listings, messages, pins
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
        snapshot = runtime.snapshots.between_requests(connection, conversation)
        return views.MessageList(
            describe(snapshot, conversation, [(row, chapter_of(row)) for row in rows]), cursor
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
