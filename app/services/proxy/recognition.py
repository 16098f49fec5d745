"""Finding a conversation by the history that a request holds."""

from collections.abc import Mapping

from app import jsontext
from app.core.history.branch import History
from app.core.history.chain import Position
from app.core.history.message import ParsedMessage
from app.core.history.rewording import Reanchored, resume_key, same_turn
from app.dialects.base import Dialect
from app.services.snapshots import main_history
from app.store import conversations, messages
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

InFlight = Mapping[int, str]
"""For the conversations that this process is answering with no id: the last message of the request."""

_MOST_TWINS = 8


def recognise(
    connection: Connection, dialect: Dialect, owner: dict[str, str], history: History, in_flight: InFlight
) -> tuple[ConversationRecord | None, ConversationRecord | None, Reanchored]:
    """Find the conversation that a history continues, or else the one that it forks from."""
    reply = _last_reply(history)
    if reply < 0:
        return None, None, {}

    def free(found: list[ConversationRecord]) -> list[ConversationRecord]:
        """Leave out the busy ones, but for a retry of the same request: twins part when one is answered."""
        return [each for each in found if in_flight.get(each.pk, history.last.id) == history.last.id]

    if twins := free(conversations.ending_at(connection, owner, history[reply].id)):
        return _likeliest(connection, twins, history.bodies[reply], in_flight), None, {}

    similar = conversations.sharing(connection, owner, _sampled_replies(history, reply))
    # A history that is stored word for word is an edit of that conversation, and no rewording of another.
    if similar and messages.by_id(connection, similar.pk, history[reply].id):
        return None, similar, {}

    for conversation in free(
        conversations.resumed_by(connection, owner, _resume_key(dialect, history, reply))
    ):
        if reanchored := reworded(connection, dialect, conversation, history):
            return conversation, None, reanchored

    # The client may have added whole turns without Cutline.
    return (similar, None, {}) if similar and history.holds(similar.head) else (None, similar, {})


def reworded(
    connection: Connection, dialect: Dialect, conversation: ConversationRecord, history: History
) -> Reanchored:
    """Reanchor the conversation's last turn, if the history holds it but for retrieved text or reasoning."""
    reply = _last_reply(history)
    if reply < 0 or _resume_key(dialect, history, reply) != conversation.resume_key:
        return {}
    main, start = main_history(connection, conversation), history.turn_start(conversation.turns)
    if not same_turn(_read(dialect, main, start, len(main)), _read(dialect, history, start, reply + 1)):
        return {}
    stored = main.read(start, len(main))[0]
    return {meta.id: history[reply].anchor for meta in stored if not history.holds(meta.anchor)}


def _likeliest(
    connection: Connection, twins: list[ConversationRecord], reply: jsontext.Encoded, in_flight: InFlight
) -> ConversationRecord:
    """Choose among twins. Their replies mean the same, but an item id or a signature may differ."""

    def unlikeliness(conversation: ConversationRecord) -> tuple[bool, bool]:
        head = messages.by_id(connection, conversation.pk, conversation.head_id)
        return not head or jsontext.loads(head.body) != jsontext.loads(reply), conversation.pk in in_flight

    return min(twins[:_MOST_TWINS], key=unlikeliness) if len(twins) > 1 else twins[0]


def _last_reply(history: History) -> Position:
    """Find the last reply that the request goes on from. A closing prefill is not one."""
    position = len(history) - 1
    while position >= 0 and history[position].role == "assistant":
        position -= 1
    return history[position].last_reply


def _sampled_replies(history: History, reply: int) -> list[str]:
    """Pick replies at growing distances from the end, where edits mostly fall."""
    ids, step = [], 1.0
    while reply >= 0:
        ids.append(history[reply].id)
        reply = history[max(reply - int(step), reply // 2 - 1, -1)].last_reply
        step *= 1.2
    return ids


def _resume_key(dialect: Dialect, history: History, reply: Position) -> str:
    return resume_key(history, reply, _read(dialect, history, reply, reply + 1)[0])


def _read(dialect: Dialect, history: History, start: int, stop: int) -> list[ParsedMessage]:
    return [dialect.parse_encoded(body) for body in history.read(start, stop)[1]]
