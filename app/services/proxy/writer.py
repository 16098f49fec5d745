"""Writing an exchange to its conversation: the transaction inside the record step."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from app import jsontext
from app.clients.base import opening_texts
from app.core import usage
from app.core.client import SideKind
from app.core.history import naming
from app.core.history.branch import History
from app.core.history.message import ParsedMessage
from app.core.planning.state import ExchangeStats
from app.core.planning.summaries import summaries_before
from app.dialects.redacting import MessageRedactor
from app.errors import Conflict
from app.names import LONGEST_NAME, foreign_id, new_id
from app.services.proxy import guardrails
from app.services.proxy.match import ConversationMatch, as_stored, check_joinable, inherited_redactions
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import RetryState, load
from app.services.proxy.sides import starts_apart
from app.services.runtime import Runtime
from app.store import (
    conversations,
    cuts,
    exchanges,
    messages,
    pins,
    recent_erasures,
    scopes,
    summaries,
    wordings,
)
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection


class SavedExchange(NamedTuple):
    """Where an exchange was stored."""

    id: str
    conversation: ConversationRecord | None = None
    """The conversation's row from before this exchange, or the new row if the exchange created it.

    None if nothing was stored, because the conversation, its user or its workspace was deleted.
    """
    side: bool = False


@dataclass(frozen=True, slots=True)
class ExchangeWriter:
    """Writes one exchange. Other requests may have changed its conversation since it was matched."""

    runtime: Runtime
    request: ParsedRequest
    found: ConversationMatch
    retry: RetryState
    stats: ExchangeStats
    reply: list[ParsedMessage]
    reply_bodies: list[bytes]
    response_id: str | None

    def write(self, connection: Connection) -> SavedExchange:
        """Lock the matched conversation, and store the exchange in it or in a new one."""
        found, client = self.found, self.request.client
        if found.conversation and found.conversation.agent != client.agent:
            scopes.ensure(connection, client.workspace, client.agent)
        source = found.source and conversations.lock(connection, found.source.pk)
        if not source and (found.origin or found.alignment):
            # The conversation was deleted meanwhile. A late reply must not recreate it, or a copy of it.
            return SavedExchange(found.id)
        if source and found.conversation:
            check_joinable(self.request, source)
            if self.request.user_digest not in ("", source.user_digest) and self._was_erased(connection):
                return SavedExchange(found.id)
        match found.outcome:
            case "side" if source and found.conversation:
                return self._side(connection, source, found.side)
            case "extend" if source:
                return self._extend(connection, source)
            # A stream has already sent its id to the client, so it cannot join another conversation.
            case "new" | "fork" if not self.request.stream and (opened := self._opened_meanwhile(connection)):
                return self._extend(connection, opened)
            case _:
                return self._new(connection, source)

    def _was_erased(self, connection: Connection) -> bool:
        """Tell whether the request's user or workspace has been erased while it was under way."""
        client, user_digest = self.request.client, self.request.user_digest
        admitted_at = min(client.caller.read_at, client.started_at)
        return recent_erasures.covers(
            connection, client.workspace, user_digest, admitted_at, client.started_at
        )

    def _opened_meanwhile(self, connection: Connection) -> ConversationRecord | None:
        """Lock the conversation that the same question has started meanwhile, under other instructions."""
        request = self.request
        if not (guardrails.applies_to(request) and request.history):
            return None
        opened = guardrails.opened_alike(connection, request, request.history)
        return opened and conversations.lock(connection, opened.pk)

    def _new(self, connection: Connection, forked_from: ConversationRecord | None) -> SavedExchange:
        """Store the exchange in a new conversation or a fork. A side request leaves the main branch empty."""
        request, found, stats = self.request, self.found, self.stats
        if self._was_erased(connection):
            return SavedExchange(found.id)
        scopes.ensure(connection, request.client.workspace, request.client.agent)
        history = self._history_with_reply(connection, forked_from)
        # The redactions are read again, since a text may have been redacted while the model answered.
        redactor = MessageRedactor(inherited_redactions(connection, request, history))
        main = History([], []) if found.side else history
        conversation = conversations.create(
            connection,
            main,
            id=found.id,
            **request.owner | {"key_id": request.client.caller.key_id or ""},
            **(
                {"title": "", "resume_key": ""}
                | (self._descriptive_columns(None, history, redactor) if main else {})
            ),
            user=request.user or None,
            redactions=redactor.encoded,
            policy=self._own_policy(connection, found.origin),
            latest=jsontext.dumps(stats) if main else b"{}",
            totals=usage.added(b"{}", chat=[stats.usage], summarizer=self.retry.summarizer_usage),
        )
        if not conversation:
            return self._join_concurrent(connection)
        pk, copied = conversation.pk, 0
        if forked_from and main:
            copied = messages.copy_shared(connection, forked_from.pk, forked_from.head, pk, history)
        messages.add(
            connection, pk, history, copied, request.dialect.item_id, redactor.body, on_main=not found.side
        )
        if main:
            if found.instructions:
                conversations.set_instructions(connection, pk, redactor.body(found.instructions.encoded()))
            if conversation.reworded:
                wordings.put(connection, pk, found.rewording, redactor.body)
            if forked_from or self.retry.summary:
                stats = self._inherit(connection, forked_from, history, pk, redactor)
        self._add_exchange(connection, pk, history, stats, found.side)
        return SavedExchange(conversation.id, conversation, bool(found.side))

    def _inherit(
        self,
        connection: Connection,
        source: ConversationRecord | None,
        history: History,
        pk: int,
        redactor: MessageRedactor,
    ) -> ExchangeStats:
        """Copy to a new conversation the cuts, summaries, pins and exchanges that apply to its history.

        The copied cuts get new ids, so this returns the exchange's stats with its cut's new id.
        """
        found = dataclasses.replace(self.found, forked_from=source)
        snapshot = load(connection, self.runtime, self.request, found, history, self.retry)
        ids: dict[int | None, int] = {cut.id: cuts.add(connection, pk, cut).id for cut in snapshot.input.cuts}
        for summary in reversed(list(summaries_before(snapshot.input, len(history)))):
            summaries.add(
                connection,
                pk,
                dataclasses.replace(
                    summary, compaction_id=ids.get(summary.compaction_id), text=redactor.text(summary.text)
                ),
            )
        for pin in snapshot.pins:
            pins.add(connection, pk, pin)
        if source:
            exchanges.copy(connection, source.pk, pk)
            conversations.copy_former_users(connection, source.pk, pk)
        stats = replace(self.stats, compaction_id=ids.get(self.stats.compaction_id))
        conversations.change(connection, pk, latest=jsontext.dumps(stats))
        return stats

    def _join_concurrent(self, connection: Connection) -> SavedExchange:
        """Store the exchange in the conversation that a concurrent request has created with the same id."""
        request, found = self.request, self.found
        existing = conversations.by_id(connection, request.client.workspace, found.id)
        if not (conversation := existing and conversations.lock(connection, existing.pk)):
            return SavedExchange(found.id)
        check_joinable(request, conversation)
        asked = self._request_history(connection, conversation)
        if found.side or starts_apart(connection, request, conversation, asked, found.client):
            return self._side(connection, conversation, found.side or "other")
        return self._extend(connection, conversation)

    def _side(
        self, connection: Connection, conversation: ConversationRecord, kind: SideKind | None
    ) -> SavedExchange:
        """Store a side request, off the main branch."""
        history, pk = self._history_with_reply(connection, conversation), conversation.pk
        shared = messages.shared_length(connection, pk, conversation.head, history)
        redactor = MessageRedactor(conversation.redactions)
        messages.add(
            connection, pk, history, shared, self.request.dialect.item_id, redactor.body, on_main=False
        )
        self._add_exchange(connection, pk, history, self.stats, kind)
        totals = usage.added(conversation.totals, chat=[self.stats.usage])
        user = self._user_columns(connection, conversation, is_side=True)
        conversations.change(connection, pk, **user, totals=totals, updated_at=time.time())
        return SavedExchange(conversation.id, conversation, side=True)

    def _extend(self, connection: Connection, conversation: ConversationRecord) -> SavedExchange:
        """Make the exchange the end of a conversation's main branch."""
        request, found, pk = self.request, self.found, conversation.pk
        may_join = guardrails.applies_to(request)
        if may_join and guardrails.is_asked_again(connection, request, conversation, found.last):
            if guardrails.is_guardrail(conversation, found.last, found.inherited):
                return self._side(connection, conversation, "other")
            exchanges.make_side(connection, pk, conversation.head)
        elif (
            not request.conversation_id
            and self._head_has_moved(conversation)
            and not (
                may_join
                and guardrails.continues_side_request(
                    connection, conversation, self._request_history(connection, conversation)
                )
            )
        ):
            # Two chats with no id had the same history. The one answered first keeps the conversation.
            fork = dataclasses.replace(found, id=new_id(), conversation=None, forked_from=conversation)
            return dataclasses.replace(self, found=fork)._new(connection, conversation)
        history = self._history_with_reply(connection, conversation)
        shared = messages.shared_length(connection, pk, conversation.head, history)
        redactor = MessageRedactor(conversation.redactions)
        columns = self._descriptive_columns(conversation, history, redactor, shared)
        if "run" in columns:
            columns["policy"] = self._own_policy(connection, conversation)
        if shared <= conversation.head_position:
            if found.begins_chapter:
                columns["closed_chapters"] = conversation.closed_chapters + 1
                columns["earlier_turns"] = conversation.earlier_turns + conversation.turns
                messages.close_chapter(connection, pk, conversation.closed_chapters + 1)
            messages.leave_main(connection, pk, shared)
        messages.add(connection, pk, history, shared, request.dialect.item_id, redactor.body)
        # Keep the previous resume key, so that a request which edits this turn still finds the conversation.
        earlier_key = conversation.resume_key if conversation.marked or found.alignment else None
        self._add_exchange(connection, pk, history, self.stats, None, earlier_key or None)
        if conversation.reworded or found.rewording:
            wordings.put(connection, pk, found.rewording, redactor.body)
        if self.stats.instructions_digest != exchanges.decode(conversation.latest).instructions_digest:
            conversations.set_instructions(connection, pk, redactor.body(found.instructions.encoded()))
        conversations.change(
            connection,
            pk,
            **columns,
            **conversations.ends_of(history, conversation.root_id if shared else None),
            agent=request.client.agent,
            **self._user_columns(connection, conversation, is_side=False),
            latest=jsontext.dumps(self.stats),
            totals=usage.added(conversation.totals, chat=[self.stats.usage]),
            updated_at=time.time(),
        )
        return SavedExchange(conversation.id, conversation)

    def _add_exchange(
        self,
        connection: Connection,
        pk: int,
        history: History,
        stats: ExchangeStats,
        side: SideKind | None,
        resume_key: str | None = None,
    ) -> None:
        anchor, encoded = history.last.anchor, jsontext.dumps(stats)
        exchanges.add(connection, pk, anchor, encoded, self.response_id, time.time(), side, resume_key)

    def _user_columns(
        self, connection: Connection, conversation: ConversationRecord, *, is_side: bool
    ) -> dict[str, str]:
        """Return the user columns to update, and record a replaced user as a former user.

        A side request never replaces the user. If it names another one, that one is recorded as a former
        user.
        """
        user, user_digest = self.request.user, self.request.user_digest
        if not user or (user, user_digest) == (conversation.user, conversation.user_digest):
            return {}
        if conversation.user_digest not in ("", user_digest):
            former = user_digest if is_side else conversation.user_digest
            conversations.add_former_user(connection, conversation.pk, former)
            if is_side:
                return {}
        return {"user": user, "user_digest": user_digest}

    def _own_policy(self, connection: Connection, conversation: ConversationRecord | None) -> bytes:
        client = self.request.client
        scope = client.workspace, client.agent
        return self.runtime.policies.own_layer(connection, *scope, client.run, conversation)

    def _head_has_moved(self, conversation: ConversationRecord) -> bool:
        return not self.found.conversation or self.found.conversation.head_id != conversation.head_id

    def _history_with_reply(self, connection: Connection, conversation: ConversationRecord | None) -> History:
        """Return the request's whole history, followed by its reply."""
        return self._request_history(connection, conversation).extended(self.reply, self.reply_bodies)

    def _request_history(self, connection: Connection, conversation: ConversationRecord | None) -> History:
        """Return the request's whole history, on top of what the locked conversation holds now."""
        request, alignment = self.request, self.found.alignment
        if conversation and alignment:
            return as_stored(connection, conversation, alignment, reworded=False)
        if request.history is not None:
            return request.history
        if not conversation:
            return History([], []).followed_by(request.facts, request.bodies)
        stored = messages.history_through(connection, conversation.pk, request.after or conversation.head_id)
        # If another append was stored first, this one can follow it only if it starts a new turn.
        fits = request.facts and request.facts[0].role == "user" and not stored.last.unfinished
        if stored and not (request.after or fits) and self._head_has_moved(conversation):
            raise Conflict(
                "Another request changed this conversation in mid-turn, so this reply was not stored.",
                code="conversation_changed",
            )
        return stored.followed_by(request.facts, request.bodies)

    def _descriptive_columns(
        self, known: ConversationRecord | None, history: History, redactor: MessageRedactor, shared: int = 0
    ) -> dict[str, Any]:
        """Return the columns for the conversation's origin, title and resume key, where they may change."""
        request, found, parse = self.request, self.found, self.request.dialect.parse_encoded
        columns: dict[str, Any] = {"client": found.client.name, "reworded": bool(found.rewording)}
        if not request.conversation_id:
            # The next request will use the client's wording, so the resume key must be made from that.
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
            columns |= conversations.titled(
                naming.title_of(history, redactor.parser(request.dialect), found.client)
            )
        if not known or known.head_position < 0 or known.client != found.client.name:
            columns |= _project_and_parent(request)
        client = request.client
        if client.run and client.run != (known and known.run):
            columns["run"] = client.run
        if client.folder and client.folder != (known and known.folder):
            # A session that is resumed in another folder moves to that folder. Otherwise the MCP tools, which
            # are scoped by folder, could not fetch its hidden messages.
            columns |= {"folder": client.folder, "project": _project_and_parent(request)["project"]}
        return columns


def _project_and_parent(request: ParsedRequest) -> dict[str, str | None]:
    """Return a conversation's `project` and `parent_id`. A bad value is repaired, and fails no request."""
    headers, sender, project = request.client.all_headers, request.sender, request.client.project
    if sender and not project:
        project = sender.project(opening_texts(request.dialect, request.instructions, request.bodies))
    parent = (sender and sender.parent_id(headers)) or headers.get(b"x-parent-session-id")
    return {
        "project": project[:LONGEST_NAME] if project else None,
        "parent_id": foreign_id(parent.decode("latin-1")) if parent else None,
    }
