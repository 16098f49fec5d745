"""Finding a conversation by the history that a request holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from app import jsontext
from app.core.history import Anchor, History, resume_key
from app.core.messages import Reading, same_turn
from app.dialects.base import Dialect
from app.services.branches import main_history
from app.store import conversations, messages
from app.store.conversations import ConversationRecord
from app.store.database import Connection

InFlight = Mapping[int, str]
"""For the conversations that this process is answering with no id: the last message of the request."""

_MOST_TWINS = 8


@dataclass(slots=True)
class Match:
    continued: ConversationRecord | None = None
    moves: dict[str, Anchor] = field(default_factory=dict)
    donor: ConversationRecord | None = None


def recognise(
    connection: Connection, dialect: Dialect, owner: dict[str, str], history: History, in_flight: InFlight
) -> Match:
    reply = _last_reply(history)
    if reply < 0:
        return Match()

    def free(found: list[ConversationRecord]) -> list[ConversationRecord]:
        """Twins part when one is answered, so a busy one is taken only by a retry of the same request."""
        return [each for each in found if in_flight.get(each.pk, history.last.id) == history.last.id]

    if twins := free(conversations.ending_at(connection, owner, history[reply].id)):
        return Match(_likeliest(connection, twins, history.bodies[reply], in_flight))

    donor = conversations.sharing(connection, owner, _sampled_replies(history, reply))
    # A history that is stored word for word is an edit of that conversation, and no rewording of another.
    if donor and messages.by_id(connection, donor.pk, history[reply].id):
        return Match(donor=donor)

    for conversation in free(
        conversations.resumed_by(connection, owner, _resume_key(dialect, history, reply))
    ):
        if moves := reworded(connection, dialect, conversation, history):
            return Match(conversation, moves)

    # The client may have added whole turns without Cutline.
    return Match(donor) if donor and history.holds(donor.head) else Match(donor=donor)


def reworded(
    connection: Connection, dialect: Dialect, conversation: ConversationRecord, history: History
) -> dict[str, Anchor]:
    """The moves, if the history holds the conversation's last turn but for retrieved text or reasoning."""
    reply = _last_reply(history)
    if reply < 0 or _resume_key(dialect, history, reply) != conversation.resume_key:
        return {}
    main, start = main_history(connection, conversation), history.turn_start(conversation.turns)
    if not same_turn(_read(dialect, main, start, len(main)), _read(dialect, history, start, reply + 1)):
        return {}
    stored = main.read(start, len(main))[0]
    return {entry.id: history[reply].anchor for entry in stored if not history.holds(entry.anchor)}


def _likeliest(
    connection: Connection, twins: list[ConversationRecord], reply: jsontext.Encoded, in_flight: InFlight
) -> ConversationRecord:
    """Twins' replies mean the same, but an item id or a signature may still tell them apart."""

    def unlikeliness(conversation: ConversationRecord) -> tuple[bool, bool]:
        head = messages.by_id(connection, conversation.pk, conversation.head_id)
        return not head or jsontext.loads(head.body) != jsontext.loads(reply), conversation.pk in in_flight

    return min(twins[:_MOST_TWINS], key=unlikeliness) if len(twins) > 1 else twins[0]


def _last_reply(history: History) -> int:
    """The position of the last reply that the request goes on from. A closing prefill is not one."""
    position = len(history) - 1
    while position >= 0 and history[position].role == "assistant":
        position -= 1
    return history[position].last_reply


def _sampled_replies(history: History, reply: int) -> list[str]:
    """Replies at growing distances from the end, where edits mostly fall."""
    ids, step = [], 1.0
    while reply >= 0:
        ids.append(history[reply].id)
        reply = history[max(reply - int(step), reply // 2 - 1, -1)].last_reply
        step *= 1.2
    return ids


def _resume_key(dialect: Dialect, history: History, reply: int) -> str:
    return resume_key(history, reply, _read(dialect, history, reply, reply + 1)[0])


def _read(dialect: Dialect, history: History, start: int, stop: int) -> list[Reading]:
    return [dialect.read_encoded(body) for body in history.read(start, stop)[1]]
