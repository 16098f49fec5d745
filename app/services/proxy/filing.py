"""Filing an exchange under its conversation: the write inside the record step."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from app import jsontext
from app.core import usage
from app.core.history.branch import History
from app.core.history.message import ParsedMessage
from app.core.planning.state import ExchangeStats
from app.core.planning.summaries import summaries_before
from app.dialects.base import Reply
from app.errors import Conflict
from app.services import snapshots, storing
from app.services.drafts import Draft
from app.services.proxy.attempts import RetryState
from app.services.proxy.match import ConversationMatch, check_joinable, is_side_request, new_id
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest, load
from app.services.runtime import Runtime
from app.store import anchors, conversations, cuts, exchanges, messages, pins, scopes, summaries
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


def unstored(found: ConversationMatch) -> Sequence[jsontext.Encoded]:
    """Give the request's messages that seem new."""
    stored = found.shared if found.conversation else 0
    return found.history.bodies[max(stored - found.history.base.position - 1, 0) :]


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
                return Filed(begun.id, begun)
            known = conversations.by_id(connection, client.workspace, found.id)
        conversation = known and conversations.lock(connection, known.pk)
        if not known or not conversation:
            # It was deleted meanwhile, and a late reply must not bring it back.
            return Filed(found.id)
        check_joinable(request, conversation)
        if not request.conversation_id and conversation.head_id != known.head_id:
            # With no id, the reply that landed first keeps the conversation, and this one starts another.
            other_id = new_id()
            return Filed(other_id, self._begin(connection, other_id, conversation))
        return Filed(conversation.id, conversation, self._extend(connection, conversation))

    def _begin(
        self, connection: Connection, conversation_id: str, forked_from: ConversationRecord | None
    ) -> ConversationRecord | None:
        """Store the exchange as a new conversation. None if the id is taken."""
        found, stats = self.found, self.stats
        history = found.history.extended(self.reply, self.reply_bodies)
        conversation = storing.create(
            connection,
            self.request.dialect,
            history,
            self.keys,
            self.draft,
            id=conversation_id,
            **self.request.owner,
            **storing.end_of(history, self.reply[-1]),
            client=self.request.sender and self.request.sender.name,
            policy=found.own_policy,
            latest=jsontext.dumps(stats),
            totals=usage.added(b"{}", chat=[stats.usage], summarizer=self.retry.summarizer_usage),
        )
        if not conversation:
            return None
        pk = conversation.pk
        if found.instructions:
            conversations.set_instructions(connection, pk, found.instructions.encoded())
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
        found, dialect, pk, now = self.found, self.request.dialect, conversation.pk, time.time()
        asked = self._asked(connection, conversation)
        history = asked.extended(self.reply, self.reply_bodies)
        shared = messages.shared_length(connection, pk, conversation.head, history)
        side = not shared and not found.reanchored and is_side_request(connection, conversation, asked)
        stats, totals = jsontext.dumps(self.stats), usage.added(conversation.totals, chat=[self.stats.usage])

        if not side and shared <= conversation.head_position:
            messages.leave_main(connection, pk, shared)
        storing.add_messages(connection, dialect, pk, history, shared, self.keys, on_main=not side)
        if reworded := found.reanchored.get(conversation.head_id):
            for old_id, anchor in found.reanchored.items():
                anchors.move(connection, pk, old_id, anchor)
            pins.move(connection, pk, found.reanchored)
            exchanges.add(connection, pk, reworded, conversation.latest, None, conversation.updated_at)
        exchanges.add(connection, pk, history.last.anchor, stats, self.response_id, now)
        if side:
            conversations.change(connection, pk, totals=totals, updated_at=now)
            return True

        if self.stats.instructions_digest != exchanges.decode(conversation.latest).instructions_digest:
            conversations.set_instructions(connection, pk, found.instructions.encoded())
        conversations.change(
            connection,
            pk,
            **({} if shared else storing.start_of(dialect, history)),
            **storing.end_of(history, self.reply[-1]),
            agent=self.request.client.agent,
            client=self.request.sender.name if self.request.sender else conversation.client,
            user_digest=self.request.owner["user_digest"],
            latest=stats,
            totals=totals,
            updated_at=now,
        )
        self._start_summary(connection, pk, history)
        return False

    def _start_summary(self, connection: Connection, pk: int, main: History) -> None:
        if self.may_need_summary:
            self.runtime.summaries.start_due(connection, pk, self.request.client.credential, main)

    def _asked(self, connection: Connection, conversation: ConversationRecord) -> History:
        """Give the request's history, on top of what is stored now."""
        request, planned = self.request, self.found.history
        if request.history is not None:
            return request.history
        if planned.base.id == conversation.head_id:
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
