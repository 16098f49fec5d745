"""The messages that a search finds, each with the passage that matched."""

import contextlib

from app import lanes
from app.dialects import DIALECTS
from app.errors import NotFound
from app.services.access import Caller, ConversationRef
from app.services.conversations import directory, transcripts
from app.services.pages import Page
from app.services.reading.excerpts import excerpt, spellings_in
from app.services.runtime import Runtime
from app.views.conversations import StoredMessage
from app.views.reading import Match, MatchList


async def in_conversation(
    runtime: Runtime,
    ref: ConversationRef,
    query: str,
    page: Page,
    start: int | None = None,
    chapter: int | None = None,
) -> MatchList:
    """List a conversation's matches, newest first. `chapter` and `start` narrow where the search looks."""
    dialect = DIALECTS[(await directory.describe(runtime, ref)).api]
    found = await transcripts.page_of(runtime, ref, query, start, True, page, chapter)

    def view(message: StoredMessage) -> Match:
        lanes.stop_if_cancelled()
        text = dialect.parse(message.message).transcript
        spellings = spellings_in(text, query)
        return Match(
            conversation_id=ref.id,
            message_id=message.id,
            chapter=message.chapter,
            position=message.position,
            turn=message.turn,
            role=message.role,
            in_context=message.in_context,
            in_digest=message.in_digest or message.in_work_log,
            excerpt=excerpt(text, spellings),
            spellings=spellings,
        )

    return MatchList(await lanes.SCAN.run(lambda: [*map(view, found.data)]), found.next_cursor)


async def newest_in_each(
    runtime: Runtime, caller: Caller, workspace: str, conversation_ids: list[str], query: str
) -> MatchList:
    """Return the newest match of each conversation that has one."""
    matches = []
    for conversation_id in conversation_ids:
        # It may have been deleted since it was listed.
        with contextlib.suppress(NotFound):
            ref = ConversationRef(caller, workspace, conversation_id)
            matches += (await in_conversation(runtime, ref, query, Page(1, None))).data
    return MatchList(matches, None)
