"""Reading the messages that a ref names, a page at a time.

A ref names one or more consecutive messages. An offset packs two numbers into one: `character * count +
index`, where `count` is the number of those messages, `index` selects one, and `character` is a place in its
text. So a page is found without reading the pages before it, and for a single message the offset is simply a
count of characters.
"""

from collections.abc import Iterator

from app.core.history.branch import History
from app.core.history.chain import MessageMeta
from app.core.quoting import fenced
from app.core.refs import ref_to
from app.core.search_scope import SearchScope
from app.dialects import DIALECTS
from app.errors import Invalid
from app.jsontext import Encoded
from app.services.lookup.served import RefTarget, resolve
from app.services.runtime import Runtime
from app.store import messages
from app.store.db.database import Connection

_PAGE_CHARACTERS = 8000
_LABEL_CHARACTERS = 40
_MOST_MESSAGES = 512
_BATCH = 16


async def read(runtime: Runtime, scope: SearchScope, ref: str, offset: int) -> str:
    """Return one page, under a heading that says how to get the next."""

    def work(connection: Connection) -> str:
        target = resolve(connection, scope, ref)
        quotes, following = _page(connection, target, offset)
        ref_text = ref_to(target.last.id, target.length)
        heading = f"Quoted from conversation {target.conversation.id}, {ref_text}. " + (
            "This is the last page."
            if following is None
            else f"For the next page, call read_history with this ref and offset {following}."
        )
        return "\n\n".join([heading, *quotes])

    return await runtime.transactions.read(work)


def _page(connection: Connection, target: RefTarget, offset: int) -> tuple[list[str], int | None]:
    """Quote the messages from an offset on, and return the offset of the next page if there is one."""
    history = messages.history_through(connection, target.conversation.pk, target.last.id)
    parse, first = DIALECTS[target.conversation.api].parse_encoded, len(history) - target.length
    character, index = divmod(offset, target.length)
    stop = min(first + index + _MOST_MESSAGES, len(history))
    quotes: list[str] = []
    room = _PAGE_CHARACTERS
    for meta, body in _in_batches(history, first + index, stop):
        text = parse(body).transcript if target.served(meta) else ""
        if character and character >= len(text):
            raise Invalid("offset", "is past the end of the text; leave it out, or copy it from a page")
        if quotes and len(text) > room:
            return quotes, meta.position - first
        if text:
            end = min(character + room, len(text))
            part = f", characters {character} to {end} of {len(text)}" if end - character < len(text) else ""
            quotes.append(fenced(f"turn {meta.turn}, {meta.role}{part}", text[character:end]))
            if end < len(text):
                return quotes, end * target.length + meta.position - first
            room, character = room - (end - character) - _LABEL_CHARACTERS, 0
    return quotes, stop - first if stop < len(history) else None


def _in_batches(history: History, start: int, stop: int) -> Iterator[tuple[MessageMeta, Encoded]]:
    for at in range(start, stop, _BATCH):
        yield from zip(*history.read(at, min(at + _BATCH, stop)), strict=True)
