"""Listing a conversation's messages, and pinning or unpinning them."""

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
    """List a page of messages, with whether and in what form each is sent to the model.

    Unless `chapters` says otherwise, a plain listing covers the main branch, and a search every chapter.
    """

    def read(connection: Connection) -> views.MessageList:
        conversation = ref.find(connection)
        current = conversation.closed_chapters + 1
        spans_chapters = current > 1 and (chapters == "all" or (query and not chapters))
        only_chapter = None if spans_chapters else chapters if isinstance(chapters, int) else current
        place = page.next_place(newest_first) or (None if start is None else (None, start))
        first = (place[0] or only_chapter or current, place[1]) if place else None
        listing = listings.Listing(current, only_chapter, query, first, newest_first)

        def chapter_of(row: MessageRow) -> int:
            return only_chapter or row.chapter or current

        rows, cursor = page.cut(
            listings.page(connection, conversation.pk, listing, page.limit + 1),
            lambda row: row.meta.position if only_chapter else f"{chapter_of(row)}-{row.meta.position}",
        )
        snapshot = runtime.snapshots.between_requests(connection, conversation)
        return views.MessageList(
            describe(snapshot, conversation, [(row, chapter_of(row)) for row in rows]), cursor
        )

    if query:
        await runtime.indexer.catch_up((await runtime.transactions.read(ref.find, lanes.LOOP)).pk)
    return await runtime.transactions.read(read, lanes.SCAN if query else lanes.REST)


async def set_pin(runtime: Runtime, ref: ConversationRef, message_id: str, scope: PinScope | None) -> None:
    """Pin a message or its turn, or unpin if `scope` is None.

    Unpinning removes the message's own pin if it has one, and otherwise the pins on its turn.
    """

    def write(connection: Connection) -> None:
        conversation = ref.lock(connection)
        row = messages.by_id(connection, conversation.pk, message_id)
        if not row:
            raise NotFound(
                f"The conversation {ref.id} has no message {message_id}.", code="message_not_found"
            )
        if scope:
            return pins.add(connection, conversation.pk, Pin(row.meta.anchor, scope))
        stored_pins = pins.of(connection, conversation.pk)
        if Pin(row.meta.anchor, "message") in stored_pins:
            return pins.remove(connection, conversation.pk, message_id)
        history = messages.history_through(
            connection, conversation.pk, conversation.head_id if row.on_main else message_id
        )
        for anchor, its_scope in stored_pins:
            if its_scope == "turn" and anchor.turn == row.meta.turn and history.holds(anchor):
                pins.remove(connection, conversation.pk, anchor.id)
        return None

    await runtime.transactions.write(write)
