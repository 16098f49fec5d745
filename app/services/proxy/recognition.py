"""Finding a conversation by the history that a request holds."""

from collections.abc import Mapping
from typing import NamedTuple

from app import clients, jsontext
from app.core.client import ANY_CLIENT
from app.core.history import naming
from app.core.history.alignment import Alignment, Resent, align
from app.core.history.branch import History
from app.core.history.rewording import AS_STORED
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.sides import begins_chapter
from app.services.snapshots import main_history
from app.store import conversations, exchanges, main_ids, messages, wordings
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

InFlight = Mapping[int, str]
"""For the conversations that this process is answering with no id: the last message of the request."""

_MOST_TWINS = 8
# With less in common than this, a changed context block or tool output is taken for another person's.
_ENOUGH_TURNS, _ENOUGH_TOKENS = 2, 30


class Recognised(NamedTuple):
    """The conversation that a history continues, or else the one that it forks from."""

    continued: ConversationRecord | None = None
    forked_from: ConversationRecord | None = None
    alignment: Alignment | None = None
    """Set if the history is a rewrite of that conversation's."""


def recognise(
    connection: Connection, request: ParsedRequest, history: History, in_flight: InFlight
) -> Recognised:
    owner, parse, client = request.owner, request.dialect.parse_encoded, request.sender or ANY_CLIENT
    asked = len(history) - 1
    while asked >= 0 and history[asked].role == "assistant":
        asked -= 1

    def free(found: list[ConversationRecord]) -> list[ConversationRecord]:
        """Leave out the busy ones, but for a retry of the same request: twins part when one is answered."""
        return [each for each in found if in_flight.get(each.pk, history.last.id) == history.last.id]

    # A history that ends in a reply takes up a paused turn, unless that reply is a prefill.
    paused = history.last.position if asked < history.last.position else -1
    reply = naming.last_answer(history, asked, parse, client)
    for position in (paused, reply):
        if position >= 0 and (
            twins := free(conversations.ending_at(connection, owner, history[position].id))
        ):
            return Recognised(_likeliest(connection, twins, history.bodies[position], in_flight))
    if reply < 0:
        return Recognised()

    similar = conversations.sharing(connection, owner, _sampled_replies(history, reply))
    # A history that is stored word for word is an edit of that conversation, and no rewrite of another.
    if similar and messages.by_id(connection, similar.pk, history[reply].id):
        return Recognised(forked_from=similar)

    key = naming.resume_key(owner, history, reply, parse, client)
    for whole, each in ((True, key), (False, key[: naming.LOOSE_CHARACTERS])):
        candidates = free(conversations.resumed_by(connection, each, whole=whole))
        if found := _rewritten(connection, request, history, candidates):
            return found
        if (
            whole
            and len(candidates) == 1
            and begins_chapter(connection, request, candidates[0], history, 0, client)
        ):
            return Recognised(candidates[0])

    earlier = filter(
        None, [conversations.by_pk(connection, pk) for pk in exchanges.resumed_by(connection, key)]
    )
    if found := _rewritten(connection, request, history, list(earlier), whole=False):
        return Recognised(None, found.continued, found.alignment)

    if not similar or history.holds(similar.head):
        # The client may have added whole turns without Cutline.
        return Recognised(similar)
    return _rewritten(connection, request, history, [similar]) or Recognised(forked_from=similar)


def aligned(
    connection: Connection, request: ParsedRequest, history: History, conversation: ConversationRecord
) -> Alignment | None:
    """Line a history up with a conversation's main branch. None unless the client has rewritten it."""
    shared = messages.shared_length(connection, conversation.pk, conversation.head, history)
    if shared > conversation.head_position or history.last.last_reply < shared:
        return None
    client = request.sender or clients.named(conversation.client)
    return align(
        main_history(connection, conversation),
        main_ids.ids_from(connection, conversation.pk, shared, conversation.head_position + 1),
        shared,
        wordings.of(connection, conversation.pk) if conversation.reworded else AS_STORED,
        Resent(request.facts, history.bodies, client, request.dialect.parse_encoded),
    )


def _rewritten(
    connection: Connection,
    request: ParsedRequest,
    history: History,
    candidates: list[ConversationRecord],
    whole: bool = True,
) -> Recognised | None:
    """Choose the conversation that a history rewrites, whole or in part.

    On weak evidence this gives None, and the search goes on. Even evidence ends it, with no conversation.
    """
    found = []
    for conversation in candidates:
        alignment = aligned(connection, request, history, conversation)
        if alignment and (len(alignment.bodies) > conversation.head_position or not whole):
            much = (
                conversation.turns >= _ENOUGH_TURNS
                or main_history(connection, conversation).last.tokens >= _ENOUGH_TOKENS
            )
            if much or not alignment.doubtful:
                found.append((alignment.differences, conversation, alignment))
    found.sort(key=lambda each: each[0])
    if not found:
        return None
    if len(found) > 1 and found[0][0] == found[1][0] and found[0][1].head_id != found[1][1].head_id:
        return Recognised()
    return Recognised(found[0][1], None, found[0][2])


def _likeliest(
    connection: Connection, twins: list[ConversationRecord], reply: jsontext.Encoded, in_flight: InFlight
) -> ConversationRecord:
    """Choose among twins. Their replies mean the same, but an item id or a signature may differ."""

    def unlikeliness(conversation: ConversationRecord) -> tuple[bool, bool]:
        head = messages.by_id(connection, conversation.pk, conversation.head_id)
        return not head or jsontext.loads(head.body) != jsontext.loads(reply), conversation.pk in in_flight

    return min(twins[:_MOST_TWINS], key=unlikeliness) if len(twins) > 1 else twins[0]


def _sampled_replies(history: History, reply: int) -> list[str]:
    """Pick replies at growing distances from the end, where edits mostly fall."""
    ids, step = [], 1.0
    while reply >= 0 and history[reply].speaker:
        ids.append(history[reply].id)
        reply = history[max(reply - int(step), reply // 2 - 1, -1)].last_reply
        step *= 1.2
    return ids
