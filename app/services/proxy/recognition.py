"""Finding the conversation of a request that has no id, from the history that it holds.

A *resume key* is a hash of a history's owner, last answer and last two questions. It finds a conversation
even if the client has rewritten older messages, which changes the ids of all later ones.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from app import clients, jsontext
from app.core.client import ANY_CLIENT
from app.core.history import gist, naming, steps
from app.core.history.alignment import Alignment, Resent, align, align_window
from app.core.history.branch import History
from app.core.history.rewording import AS_STORED
from app.dialects.redacting import MessageRedactor
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.sides import begins_chapter
from app.services.runtime import Runtime
from app.services.snapshots import main_history
from app.store import conversations, copies, exchanges, messages, wordings
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

_MOST_IDENTICAL = 8
# If a conversation is shorter than both of these, a changed context block or tool output is taken to mean
# that the request is another person's.
_ENOUGH_TURNS, _ENOUGH_TOKENS = 2, 30
# How many replies a client may have received since the last one that was stored.
_MOST_UNSTORED_REPLIES = 200


class Recognised(NamedTuple):
    """The conversation that a history continues, or else the one that it forks from."""

    continued: ConversationRecord | None = None
    forked_from: ConversationRecord | None = None
    alignment: Alignment | None = None
    """Set if the history is a rewrite of that conversation's."""


@dataclass(slots=True)
class Recogniser:
    """Compares a request's whole history with stored conversations."""

    connection: Connection
    runtime: Runtime
    request: ParsedRequest
    history: History
    has_messages: bool
    """False for the in-memory copy used during an outage, where a matching resume key is enough."""

    def exactly(self) -> Recognised | None:
        """Recognise a new or merely extended history by one lookup. Returns None if `search` is needed."""
        history, reply = self.history, self._last_answer()
        # A history that ends in a reply continues a paused turn, unless that reply is a prefill.
        paused = history.last.position if history.last.role == "assistant" else -1
        for position in (at for at in (paused, reply) if at >= 0):
            ending_there = conversations.ending_at(self.connection, self.request.owner, history[position].id)
            if identical := self._idle(ending_there):
                return Recognised(self._best_of_identical(identical, history.bodies[position]))
        return Recognised() if reply < 0 else None

    def search(self) -> Recognised:
        """Find the conversation that a request with no id has edited or rewritten."""
        connection, request, history, owner = self.connection, self.request, self.history, self.request.owner
        reply = self._last_answer()
        if not self.has_messages and (with_cut := copies.holder_of_cut(connection, owner, history)):
            return Recognised(with_cut)
        similar = conversations.sharing(connection, owner, _sampled_replies(history, reply))
        # If the history through that reply is stored unchanged, the request is an edit of that conversation,
        # and not a rewrite of another.
        if similar and messages.by_id(connection, similar.pk, history[reply].id):
            return Recognised(forked_from=similar)

        keys = (key for _, key in resume_keys(request, history, reply))
        key = next(keys, "")
        if found := self._by_resume_key(key):
            return found
        if answered := self._by_last_reply(key, reply):
            return Recognised(answered, None, self.aligned(answered))
        # The client may have added whole turns that were not stored, as it does during an outage.
        if similar and history.holds(similar.head):
            return Recognised(similar)
        older = list(keys)
        known = conversations.known_resume_keys(connection, older, naming.LOOSE_CHARACTERS)
        for key in filter(known.__contains__, older):
            if found := self._by_resume_key(key):
                return found
        return self._rewritten([similar] if similar else []) or Recognised(forked_from=similar)

    def aligned(self, conversation: ConversationRecord) -> Alignment | None:
        """Align the history with a conversation's main branch. Returns None unless it is a rewrite."""
        connection, request, history, pk = self.connection, self.request, self.history, conversation.pk
        if not self.has_messages:
            return None
        shared = messages.shared_length(connection, pk, conversation.head, history)
        if shared > conversation.head_position or history.last.last_reply < shared:
            return None
        client, caches = request.sender or clients.named(conversation.client), self.runtime.caches
        main = main_history(connection, conversation)
        ids = messages.main_ids(connection, pk, shared, caches.main_ids)
        known = wordings.of(connection, pk) if conversation.reworded else AS_STORED
        # A stored message that is redacted must still compare as equal to the client's copy.
        parse = MessageRedactor(conversation.redactions).parser(request.dialect)
        resent = Resent(request.facts, history.bodies, client, parse, caches.renamed)
        found = align(main, ids, shared, known, resent)
        # A client with a sliding window drops its oldest messages, but may keep the very first. A gap after a
        # whole first turn is the user's own deletion, and so an edit.
        may_be_window = request.conversation_id and (not shared or history[shared - 1].last_reply < 0)
        if may_be_window and not (found and len(found.bodies) == len(main)):
            window = align_window(main, ids, shared, known, resent)
            if window and (not found or len(window.bodies) == len(main)):
                return window
        return found

    def _last_answer(self) -> int:
        """Return the position of the model's last answer before the request's last question, or -1."""
        history, request, asked = self.history, self.request, len(self.history) - 1
        while asked >= 0 and history[asked].role == "assistant":
            asked -= 1
        return naming.last_answer(history, asked, request.dialect.parse_encoded, request.sender or ANY_CLIENT)

    def _by_resume_key(self, key: str) -> Recognised | None:
        """Find a conversation that has this resume key, or that once had it."""
        connection, client = self.connection, self.request.sender or ANY_CLIENT
        exact = self._idle(conversations.resumed_by(connection, key, whole=True))
        if found := self._rewritten(exact):
            return found
        if len(exact) == 1 and begins_chapter(connection, self.request, exact[0], self.history, 0, client):
            return Recognised(exact[0])
        with_same_prefix = conversations.resumed_by(connection, key[: naming.LOOSE_CHARACTERS], whole=False)
        if found := self._rewritten(self._idle(with_same_prefix)):
            return found
        earlier = (conversations.by_pk(connection, pk) for pk in exchanges.resumed_by(connection, key))
        found = self._rewritten(filter(None, earlier), whole=False)
        return found and Recognised(None, found.continued, found.alignment)

    def _by_last_reply(self, key: str, reply: int) -> ConversationRecord | None:
        """Find the conversation with the same question, whose last reply the client has reformatted."""
        connection, history, parse = self.connection, self.history, self.request.dialect.parse_encoded
        first, resent = steps.last_reply(history, parse, reply)
        if not self.has_messages or not gist.is_distinctive(resent):
            return None
        after_same = conversations.replying_to(connection, self.request.owner, history[first - 1])
        with_same_key = conversations.resumed_by(connection, key, whole=True)

        def fits(conversation: ConversationRecord) -> bool:
            main = main_history(connection, conversation)
            start, stored = steps.last_reply(main, parse, conversation.head_position)
            if conversation in after_same and start == first and gist.same_data(stored, resent):
                return True
            # An edit of an earlier message still makes a conversation of its own.
            is_unedited = conversation in after_same or conversation.turns == 1
            return is_unedited and gist.share_a_call_id(stored, resent)

        found = list(filter(fits, self._idle([*after_same, *with_same_key])))
        # If two different conversations fit, the request could belong to either, so neither is chosen.
        return found[0] if len({each.head_id for each in found}) == 1 else None

    def _rewritten(self, candidates: Iterable[ConversationRecord], whole: bool = True) -> Recognised | None:
        """Choose the candidate that the history rewrites. With `whole`, all its main branch must align.

        Returns None if none fits well, so that the search continues. If two different candidates fit equally
        well, returns an empty `Recognised`, which ends the search and starts a new conversation.
        """
        if not self.has_messages:
            likeliest = max(candidates, key=lambda each: each.marked, default=None)
            return Recognised(likeliest) if likeliest else None
        found = []
        for conversation in candidates:
            alignment = self.aligned(conversation)
            if alignment and (len(alignment.bodies) > conversation.head_position or not whole):
                shares_enough = (
                    conversation.turns >= _ENOUGH_TURNS
                    or main_history(self.connection, conversation).last.tokens >= _ENOUGH_TOKENS
                )
                if shares_enough or not alignment.doubtful:
                    found.append((alignment.differences, conversation, alignment))
        found.sort(key=lambda each: each[0])
        if not found:
            return None
        if len(found) > 1 and found[0][0] == found[1][0] and found[0][1].head_id != found[1][1].head_id:
            return Recognised()
        return Recognised(found[0][1], None, found[0][2])

    def _idle(self, found: list[ConversationRecord]) -> list[ConversationRecord]:
        """Leave out the conversations for which a different request is being answered."""
        if not self.has_messages:
            # Nothing is stored in an outage, and a request that matched nothing would lose its clears.
            return found
        asked = self.history.last.id
        return [each for each in found if self.runtime.in_flight.get(each.pk, asked) == asked]

    def _best_of_identical(
        self, identical: list[ConversationRecord], reply: jsontext.Encoded
    ) -> ConversationRecord:
        """Choose among conversations that end at the same message id.

        Ids ignore item ids and signatures, so this prefers a conversation whose stored reply equals the
        client's copy exactly, and then one that is not being answered.
        """

        def mismatch(conversation: ConversationRecord) -> tuple[bool, bool]:
            head = messages.by_id(self.connection, conversation.pk, conversation.head_id)
            differs = not head or jsontext.loads(head.body) != jsontext.loads(reply)
            return differs, conversation.pk in self.runtime.in_flight

        return min(identical[:_MOST_IDENTICAL], key=mismatch) if len(identical) > 1 else identical[0]


def resume_keys(request: ParsedRequest, history: History, through: int) -> Iterator[tuple[int, str]]:
    """Yield the turn and resume key at each recent reply, newest first."""
    parse, client = request.dialect.parse_encoded, request.sender or ANY_CLIENT
    return islice(naming.resume_keys(request.owner, history, through, parse, client), _MOST_UNSTORED_REPLIES)


def _sampled_replies(history: History, reply: int) -> list[str]:
    """Return the ids of replies at growing distances from the end, since most edits are near the end."""
    ids, step = [], 1.0
    while reply >= 0 and history[reply].speaker:
        ids.append(history[reply].id)
        reply = history[max(reply - int(step), reply // 2 - 1, -1)].last_reply
        step *= 1.2
    return ids
