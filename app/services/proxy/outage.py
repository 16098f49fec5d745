"""Keeping a conversation's cuts in force while requests are planned from the database's copy in memory."""

from app.core.history import naming
from app.core.history.branch import History
from app.core.history.rewording import Reanchored
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.recognition import resume_keys
from app.store import cuts
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection


def clears_by_turn(
    connection: Connection, request: ParsedRequest, conversation: ConversationRecord, history: History
) -> Reanchored:
    """Find a new anchor for each manual clear whose own anchor is not in the history.

    The new anchor is in the corresponding turn of the history. Without stored messages an edit cannot be
    distinguished from a rewrite, and a rewrite must not undo a clear.
    """
    in_force = cuts.of(connection, conversation.pk, in_force=True)
    clears = [cut for cut in in_force if cut.clears and not history.holds(cut.anchor)]
    if not clears:
        return {}
    # The client may have inserted turns among the stored ones, which shifts the turn numbers.
    keys = resume_keys(request, history, len(history) - 1)
    ends = (turn for turn, key in keys if conversation.resume_key.startswith(key[: naming.LOOSE_CHARACTERS]))
    added = max(next(ends, 0) - conversation.turns, 0)
    moved, last = {}, history.last
    for cut in clears:
        turn = cut.anchor.turn + added
        if turn < last.turn:
            moved[cut.anchor.id] = history.turn_end(turn).anchor
        elif turn == last.turn and cut.hidden_steps and cut.anchor.position < last.position:
            moved[cut.anchor.id] = history[max(cut.anchor.position, history.turn_start(turn))].anchor
    return moved
