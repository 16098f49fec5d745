"""Searching the conversations in a scope for the passages that best match a query."""

import time
from typing import NamedTuple

from app import lanes
from app.core.history.chain import MessageMeta
from app.core.history.message import ParsedMessage, Part
from app.core.quoting import fenced
from app.core.recall import ranking
from app.core.recall.scores import Scores, query_terms
from app.core.recall.terms import index_terms
from app.core.refs import ref_to
from app.core.search_scope import SearchScope
from app.core.tokens import estimate
from app.dialects import DIALECTS
from app.names import is_name
from app.services.lookup.served import Served, resolve, served_in
from app.services.runtime import Runtime
from app.store import conversations, lookup, messages
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.lookup import Extent

_PASSAGES = 8
_PASSAGE_TOKENS = 250
_PASSAGE_CHARACTERS = 1200
_SHORTLIST = 24
_MATCHES_PER_TERM = 400
# The time limit for each of the two stages: querying the index, and reading the messages that it found.
_STAGE_SECONDS = 2
_HEADING = "Passages quoted from stored history, best first. read_history gives the whole message of a ref."
_NOTHING = "No passage matches. Search matches words, not meanings, so try others that the text may hold."
_TIMED_OUT = "The search ran out of time and may have missed some. Name a conversation, or use fewer words."


class _Hit(NamedTuple):
    conversation_id: str
    meta: MessageMeta
    text: str


async def search(runtime: Runtime, scope: SearchScope, query: str, conversation: str | None) -> str:
    """Return the best passages, from one conversation if it is named by its id or by a ref."""
    only = None
    if conversation:
        only = await runtime.transactions.read(
            lambda connection: _conversation(connection, scope, conversation)
        )

    def work(connection: Connection) -> str:
        return _Search(connection, lookup.extent(connection, scope, only)).answer(query_terms(query))

    await runtime.indexer.catch_up(only or scope)
    return await runtime.transactions.read(work, lanes.SCAN)


def _conversation(connection: Connection, scope: SearchScope, id_or_ref: str) -> int:
    named = lookup.named(connection, scope, id_or_ref) if is_name(id_or_ref) else None
    return named or resolve(connection, scope, id_or_ref).conversation.pk


class _Search:
    """One search. It ranks messages by the index alone, then reads the best and ranks those by their text."""

    def __init__(self, connection: Connection, extent: Extent) -> None:
        self._connection = connection
        self._extent = extent
        self._scores = Scores(extent.messages)
        self._copies: dict[str, dict[int, MessageMeta]] = {}
        self._conversations: dict[tuple[int, int | None], tuple[ConversationRecord, Served]] = {}
        self._timed_out = False

    def answer(self, terms: list[str]) -> str:
        self._ask_index(terms)
        hits = self._read_best()
        best = [hits[message_id] for message_id in self._scores.best_first() if message_id in hits]
        passages = [self._passage(hit) for hit in best[:_PASSAGES]]
        heading = _HEADING if passages else _NOTHING
        return "\n\n".join([f"{heading} {_TIMED_OUT}" if self._timed_out else heading, *passages])

    def _ask_index(self, terms: list[str]) -> None:
        deadline, common = time.monotonic() + _STAGE_SECONDS, []
        for term in terms:
            if self._is_past(deadline):
                return
            if count := self._collect([term]):
                self._scores.weigh(term, count, sampled=count == _MATCHES_PER_TERM)
            if count == _MATCHES_PER_TERM:
                common.append(term)
        # Only the newest matches of a common term are fetched. An old message that holds all of the common
        # terms would be missed, so they are also queried together.
        if len(common) > 1:
            self._collect(common)

    def _collect(self, terms: list[str]) -> int:
        found = lookup.holding(self._connection, self._extent, terms, _MATCHES_PER_TERM)
        self._scores.add(terms, [meta for _, meta in found])
        for pk, meta in found:
            self._copies.setdefault(meta.id, {})[pk] = meta
        return len(found)

    def _read_best(self) -> dict[str, _Hit]:
        deadline, hits = time.monotonic() + _STAGE_SECONDS, dict[str, _Hit]()
        for message_id in self._scores.best_first():
            if len(hits) == _SHORTLIST or self._is_past(deadline):
                break
            if hit := self._read(message_id):
                hits[message_id] = hit
                self._scores.add_text(message_id, hit.text)
        return hits

    def _read(self, message_id: str) -> _Hit | None:
        """Read a message from the first conversation in which it may be shown to the model."""
        for pk, meta in self._copies[message_id].items():
            row = messages.by_id(self._connection, pk, message_id)
            assert row, "the same snapshot has just found it"
            conversation, served = self._open(pk, None if row.on_main else row.chapter)
            if served(meta):
                message = DIALECTS[conversation.api].parse_encoded(row.body)
                text = _without_searches(message)
                if text is None:
                    return _Hit(conversation.id, meta, message.transcript)
                still_matches = self._scores.weights.keys() & index_terms(text)
                return _Hit(conversation.id, meta, text) if still_matches else None
        return None

    def _open(self, pk: int, chapter: int | None) -> tuple[ConversationRecord, Served]:
        if (pk, chapter) not in self._conversations:
            conversation = conversations.by_pk(self._connection, pk)
            assert conversation, "the same snapshot has just found its messages"
            self._conversations[pk, chapter] = (
                conversation,
                served_in(self._connection, conversation, chapter),
            )
        return self._conversations[pk, chapter]

    def _passage(self, hit: _Hit) -> str:
        conversation_id, meta, text = hit
        start, stop = 0, len(text)
        if len(text) > _PASSAGE_CHARACTERS or estimate(text) > _PASSAGE_TOKENS:
            tokens = min(_PASSAGE_TOKENS, estimate(text) * _PASSAGE_CHARACTERS / len(text))
            start, stop = ranking.best_passage(text, self._scores.weights, tokens)
            stop = stop or min(_PASSAGE_CHARACTERS, len(text))
        label = f"turn {meta.turn}, {meta.role}, conversation {conversation_id}, {ref_to(meta.id)}"
        part = f", characters {start} to {stop} of {len(text)}" if stop - start < len(text) else ""
        return fenced(label + part, text[start:stop])

    def _is_past(self, deadline: float) -> bool:
        late = time.monotonic() > deadline
        self._timed_out |= late
        return late


def _without_searches(message: ParsedMessage) -> str | None:
    """Return a message's text with `search_history` calls and results blanked, or None if it has none.

    Earlier searches are stored like any other text, and would rank first. Replacing them with spaces
    preserves the offsets that `read_history` takes.
    """
    if not (searches := list(filter(_is_search_part, message.parts))):
        return None
    text = message.transcript
    for part in searches:
        line = ParsedMessage(message.api, {}, message.role, [part]).transcript
        text = text.replace(line, " " * len(line))
    return text.rstrip()


def _is_search_part(part: Part) -> bool:
    # Clients put the server's name before a tool's, and some put a line of their own before its result.
    if part.kind == "call":
        return (part.name or "").endswith("search_history")
    return part.kind == "result" and _HEADING in part.text[: 3 * len(_HEADING)]
