"""Filing an exchange under its conversation: the write inside the record step."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from app import jsontext
from app.core import usage
from app.core.client import SideKind
from app.core.history import naming
from app.core.history.branch import History
from app.core.history.message import ParsedMessage
from app.core.planning.state import ExchangeStats
from app.core.planning.summaries import summaries_before
from app.dialects.base import Reply
from app.errors import Conflict
from app.services import snapshots, storing
from app.services.drafts import Batch, Draft, is_long
from app.services.proxy.attempts import RetryState
from app.services.proxy.match import ConversationMatch, as_stored, check_joinable
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest, load
from app.services.proxy.relations import relations
from app.services.proxy.sides import starts_apart
from app.services.runtime import Runtime
from app.store import conversations, cuts, exchanges, messages, pins, scopes, summaries, wordings
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.messages import SearchKeys, StoredConversation


class Filed(NamedTuple):
    """Where an exchange was stored."""

    id: str
    conversation: ConversationRecord | None = None
    """As it was before this exchange, unless it is new. None: it was deleted, and nothing is stored."""
    side: bool = False


def final_stats(sent: UpstreamRequest, reply: Reply, parsed: Sequence[ParsedMessage]) -> ExchangeStats:
    """Add a reply's usage to its request's stats, with what that teaches about sizes."""
    state = sent.stats.state
    # A provider that runs tools of its own reports all its rounds as one prompt, which is not what was sent.
    if not (reply.usage.context or any(message.has("other") for message in parsed)):
        calibration = state.calibration.corrected(sent.tokens, reply.usage.prompt, sent.unsized)
        state = replace(state, calibration=calibration)
    return replace(sent.stats, state=state, usage=reply.usage)


class TwinAnswered(Exception):
    """With no id, the reply that landed first has kept the conversation, and this one must start another."""

    def __init__(self, conversation: ConversationRecord) -> None:
        self.conversation = conversation


async def new_messages(
    request: ParsedRequest, found: ConversationMatch, reply: Sequence[bytes]
) -> tuple[Batch, list[SearchKeys]]:
    """Give the batch that may be stored ahead of the write, and the keys of what the write itself adds."""
    history, known = found.history, found.conversation
    stored = found.shared if known else 0
    new = history.bodies[max(stored - history.base.position - 1, 0) :]
    if history is request.history and is_long(new) and (known or not found.side):
        bare = [SearchKeys("", facts.item_id) for facts in request.facts[stored:]]
        batch = Batch(history, bare, stored, known.pk if known else None, unindexed=True)
        return batch, await storing.index(request.dialect, reply)
    keys = await storing.index(request.dialect, [*new, *reply])
    return Batch(History([], []) if known or history.base.id else history, keys), keys


@dataclass(slots=True)
class Filing:
    """Writes one exchange. All that could be worked out before the write, which others wait for, is here."""

    runtime: Runtime
    request: ParsedRequest
    found: ConversationMatch
    retry: RetryState
    stats: ExchangeStats
    reply: list[ParsedMessage]
    reply_bodies: list[bytes]
    response_id: str | None
    keys: list[SearchKeys]
    """For the messages that seemed new when the request was read, the reply's included."""
    draft: Draft | None
    may_need_summary: bool

    def write(self, connection: Connection) -> Filed:
        request, found, client = self.request, self.found, self.request.client
        known = found.conversation
        if not known or known.agent != client.agent:
            scopes.ensure(connection, client.workspace, client.agent)
        if not known:
            if begun := self._begin(connection, found.id, found.forked_from):
                return Filed(begun.id, begun, bool(found.side))
            known = conversations.by_id(connection, client.workspace, found.id)
        conversation = known and conversations.lock(connection, known.pk)
        if not known or not conversation:
            # It was deleted meanwhile, and a late reply must not bring it back.
            return Filed(found.id)
        check_joinable(request, conversation)
        if not (request.conversation_id or found.side) and conversation.head_id != known.head_id:
            raise TwinAnswered(conversation)
        return Filed(conversation.id, conversation, self._extend(connection, conversation))

    def _begin(
        self, connection: Connection, conversation_id: str, forked_from: ConversationRecord | None
    ) -> ConversationRecord | None:
        """Store the exchange as a new conversation. None if the id is taken."""
        found, stats, dialect = self.found, self.stats, self.request.dialect
        asked = found.history
        if found.alignment and forked_from:
            first_wording = as_stored(connection, forked_from, found.alignment, reworded=False)
            asked = History(*first_wording.read(0, len(first_wording)))
        history = asked.extended(self.reply, self.reply_bodies)
        main = History([], []) if found.side else history
        conversation = storing.create(
            connection,
            dialect,
            main,
            self.keys if main else [],
            self.draft if main else None,
            id=conversation_id,
            **self.request.owner,
            **({"title": "", "resume_key": ""} | (self._description(None, history) if main else {})),
            policy=found.own_policy,
            latest=jsontext.dumps(stats) if main else b"{}",
            totals=usage.added(b"{}", chat=[stats.usage], summarizer=self.retry.summarizer_usage),
        )
        if not conversation:
            return None
        pk = conversation.pk
        if found.side:
            self._add_aside(connection, pk, history, 0, found.side)
            return conversation
        if found.instructions:
            conversations.set_instructions(connection, pk, found.instructions.encoded())
        if conversation.reworded:
            wordings.put(connection, pk, found.history.rewording)
        if forked_from or self.retry.summary:
            origin = dataclasses.replace(found, history=history, conversation=None, forked_from=forked_from)
            cut_ids = _copy_anchored(load(connection, self.runtime, self.request, origin, self.retry), pk)
            stats = replace(stats, compaction_id=cut_ids.get(stats.compaction_id))
            conversations.change(connection, pk, latest=jsontext.dumps(stats))
        if forked_from:
            exchanges.copy(connection, forked_from.pk, pk)
        exchanges.add(
            connection, pk, history.last.anchor, jsontext.dumps(stats), self.response_id, time.time()
        )
        self._start_summary(connection, pk, history)
        return conversation

    def _extend(self, connection: Connection, conversation: ConversationRecord) -> bool:
        """Add the exchange to a conversation. True for a side request, which stays off the main branch."""
        request, found, pk, now = self.request, self.found, conversation.pk, time.time()
        asked = self._asked(connection, conversation)
        history = asked.extended(self.reply, self.reply_bodies)
        shared = messages.shared_length(connection, pk, conversation.head, history)
        stats, totals = jsontext.dumps(self.stats), usage.added(conversation.totals, chat=[self.stats.usage])
        side = found.side
        # Another first request may have taken the id meanwhile.
        if not (side or found.conversation) and starts_apart(
            connection, request, conversation, asked, found.client
        ):
            side = "other"
        if side:
            self._add_aside(connection, pk, history, shared, side)
            conversations.change(connection, pk, totals=totals, updated_at=now)
            return True

        columns = self._description(conversation, history, shared)
        if shared <= conversation.head_position:
            if found.begins_chapter:
                columns["closed_chapters"] = conversation.closed_chapters + 1
                messages.close_chapter(connection, pk, conversation.closed_chapters + 1)
            messages.leave_main(connection, pk, shared)
        if (staged := self._staged(pk)) > shared:
            messages.join_main(connection, pk, [history[at].id for at in range(shared, staged)])
        storing.add_messages(connection, request.dialect, pk, history, max(shared, staged), self.keys)
        # The key that is now replaced still leads here, for a request that takes back this turn.
        earlier_key = conversation.resume_key if conversation.marked or found.alignment else None
        exchanges.add(
            connection, pk, history.last.anchor, stats, self.response_id, now, None, earlier_key or None
        )
        if conversation.reworded or found.history.rewording:
            wordings.put(connection, pk, found.history.rewording)
        if self.stats.instructions_digest != exchanges.decode(conversation.latest).instructions_digest:
            conversations.set_instructions(connection, pk, found.instructions.encoded())
        head = history.last
        conversations.change(
            connection,
            pk,
            **columns,
            **(
                {"head_id": head.id, "head_position": head.position, "turns": head.turn}
                if shared
                else storing.ends_of(history)
            ),
            agent=request.client.agent,
            user_digest=request.owner["user_digest"],
            latest=stats,
            totals=totals,
            updated_at=now,
        )
        self._start_summary(connection, pk, history)
        return False

    def _add_aside(
        self, connection: Connection, pk: int, history: History, shared: int, side: SideKind
    ) -> None:
        storing.add_messages(
            connection,
            self.request.dialect,
            pk,
            history,
            max(shared, self._staged(pk)),
            self.keys,
            on_main=False,
        )
        stats = jsontext.dumps(self.stats)
        exchanges.add(connection, pk, history.last.anchor, stats, self.response_id, time.time(), side)

    def _staged(self, pk: int) -> int:
        """Count the history's first messages that were stored under a conversation ahead of this write."""
        return self.draft.length if self.draft and self.draft.pk == pk else 0

    def _description(
        self, known: ConversationRecord | None, history: History, shared: int = 0
    ) -> dict[str, Any]:
        """Give the columns that say whose conversation it is and what about, where they may have changed."""
        request, found, parse = self.request, self.found, self.request.dialect.parse_encoded
        columns: dict[str, Any] = {"client": found.client.name, "reworded": bool(found.history.rewording)}
        if not request.conversation_id:
            # The next request will hold the client's wording, which only this request has.
            resent = (
                request.history.extended(self.reply, self.reply_bodies)
                if found.alignment and request.history
                else history
            )
            columns["resume_key"] = naming.resume_key(
                request.owner, resent, len(resent) - 1, parse, found.client
            )
        edited = (
            known and shared <= known.head_position and not (known.closed_chapters or found.begins_chapter)
        )
        if not known or not known.title or (edited and not known.renamed):
            columns |= storing.titled(naming.title_of(history, parse, found.client))
        if not known or known.head_position < 0 or known.client != found.client.name:
            columns |= relations(request)
        return columns

    def _start_summary(self, connection: Connection, pk: int, main: History) -> None:
        if self.may_need_summary:
            self.runtime.summaries.start_due(connection, pk, self.request.client.credential, main)

    def _asked(self, connection: Connection, conversation: ConversationRecord) -> History:
        """Give the request's history, on top of what is stored now."""
        request, planned = self.request, self.found.history
        if self.found.alignment:
            return as_stored(connection, conversation, self.found.alignment, reworded=False)
        if request.history is not None:
            return request.history
        if planned.base.id == conversation.head_id and not planned.rewording:
            return History(
                planned.metas, planned.bodies, planned.base, StoredConversation(connection, conversation.pk)
            )
        stored = messages.history_through(connection, conversation.pk, request.after or conversation.head_id)
        # Another append landed first. A whole turn can go after it, but nothing can go inside one.
        starts_turn = bool(request.appended) and request.appended[0].role == "user"
        if not request.after and (stored.last.unfinished or not starts_turn):
            raise Conflict(
                "Another request changed this conversation in mid-turn, so this reply was not stored.",
                code="conversation_changed",
            )
        return stored.extended(request.appended, request.bodies)


def _copy_anchored(snapshot: snapshots.ConversationSnapshot, pk: int) -> dict[int | None, int | None]:
    """Give a new conversation the cuts, summaries and pins that apply to it. Maps old cut ids to new."""
    connection, given = snapshot.connection, snapshot.input
    ids: dict[int | None, int | None] = {cut.id: cuts.add(connection, pk, cut).id for cut in given.cuts}
    for summary in reversed(list(summaries_before(given, len(given.history)))):
        summaries.add(
            connection, pk, dataclasses.replace(summary, compaction_id=ids.get(summary.compaction_id))
        )
    for pin in snapshot.pins:
        pins.add(connection, pk, pin)
    return ids
