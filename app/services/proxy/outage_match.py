"""The match step on the database's copy, which holds no message to compare a history with."""

from collections.abc import Iterator

from app import clients
from app.core.client import ANY_CLIENT
from app.core.history import naming
from app.core.history.branch import History
from app.core.history.rewording import Reanchored
from app.services.proxy.match import ConversationMatch, named_by, new_id
from app.services.proxy.parse import ParsedRequest
from app.store import conversations, copies, cuts, exchanges
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

# How many replies may have been given since the last one that was stored.
_MOST_UNSTORED_REPLIES = 200


def match_in_copy(connection: Connection, request: ParsedRequest, history: History) -> ConversationMatch:
    """Find a request's conversation by its id, by a cut that it holds, or by its last stored turns."""
    if request.conversation_id:
        _, conversation = named_by(connection, request, request.conversation_id)
    else:
        conversation = _by_history(connection, request, history)
    found = ConversationMatch(
        request.conversation_id or new_id(), history, request.instructions, conversation
    )
    found.client = request.sender or clients.named(conversation.client if conversation else None)
    if conversation and history.holds(conversation.head):
        found.inherited = exchanges.decode(conversation.latest)
    elif conversation:
        found.reanchored = _clears_by_turn(connection, request, conversation, history)
    return found


def _by_history(
    connection: Connection, request: ParsedRequest, history: History
) -> ConversationRecord | None:
    for pk, anchor in copies.cut_anchors(connection, request.owner):
        if history.holds(anchor):
            return conversations.by_pk(connection, pk)
    for _, key in _resume_keys(request, history):
        if resumed := conversations.resumed_by(connection, key, whole=False):
            return max(resumed, key=lambda conversation: conversation.marked)
    return None


def _resume_keys(request: ParsedRequest, history: History) -> Iterator[tuple[int, str]]:
    """Give the turn of each recent reply, newest first, and the key that a conversation ending there has."""
    parse, client, reply = request.dialect.parse_encoded, request.sender or ANY_CLIENT, len(history)
    for _ in range(_MOST_UNSTORED_REPLIES):
        if not reply or (reply := naming.last_answer(history, reply - 1, parse, client)) < 0:
            return
        key = naming.resume_key(request.owner, history, reply, parse, client)
        yield history[reply].turn, key[: naming.LOOSE_CHARACTERS]


def _clears_by_turn(
    connection: Connection, request: ParsedRequest, conversation: ConversationRecord, history: History
) -> Reanchored:
    """Hang the clears that a history does not hold on the same turns of it.

    An edit cannot be told from a rewrite here, and a rewrite must not undo a clear.
    """
    in_force = cuts.of(connection, conversation.pk, in_force=True)
    clears = [cut for cut in in_force if cut.clears and not history.holds(cut.anchor)]
    if not clears:
        return {}
    # A client may have put turns of its own among the stored ones.
    ends = (turn for turn, key in _resume_keys(request, history) if conversation.resume_key.startswith(key))
    added = max(next(ends, 0) - conversation.turns, 0)
    moved, last = {}, history.last
    for cut in clears:
        turn = cut.anchor.turn + added
        if turn < last.turn:
            moved[cut.anchor.id] = history.turn_end(turn).anchor
        elif turn == last.turn and cut.hidden_steps and cut.anchor.position < last.position:
            moved[cut.anchor.id] = history[max(cut.anchor.position, history.turn_start(turn))].anchor
    return moved
