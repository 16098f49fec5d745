"""Storing a request with its reply. One write makes both visible."""

import dataclasses
import time
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from app import jsontext, metrics
from app.core import usage
from app.core.history import History
from app.core.messages import Reading
from app.core.state import Outcome
from app.dialects.base import Malformed, Reply
from app.errors import Conflict
from app.logs import log
from app.services import storing
from app.services.background import paced
from app.services.branches import Branch, main_history
from app.services.drafts import Draft, drafted
from app.services.proxy import identity
from app.services.proxy.incoming import Continuation
from app.services.proxy.preparing import Prepared
from app.services.runtime import Runtime
from app.services.summaries.jobs import Claim
from app.store import conversations, exchanges, marks, messages, scopes
from app.store.conversations import ConversationRecord
from app.store.database import Connection
from app.store.messages import Indexed, MainBranch

_FEW_BYTES = 50_000
_FEW_MESSAGES = 16


@dataclass(slots=True)
class _Answered:
    prepared: Prepared
    outcome: Outcome
    readings: list[Reading]
    bodies: list[bytes]
    response_id: str | None
    indexed: list[Indexed]
    """For the messages that seemed new when the request was read, the reply's included."""
    size: int
    """Of those messages, in bytes."""
    draft: Draft | None = None


class _Recorded(NamedTuple):
    conversation: ConversationRecord
    main: History | None
    """The main branch, if the reply now ends it."""


async def store(runtime: Runtime, prepared: Prepared, reply: Reply) -> str:
    """Gives the conversation's id. The client is told that the reply is whole only after this."""
    credential, place = prepared.incoming.call.credential, prepared.place
    answered = await _read_reply(prepared, reply)
    if not answered:
        log.warning("a reply that holds no readable message was relayed and not stored")
        return place.id

    def write(connection: Connection) -> tuple[str, Claim | None]:
        if limit := prepared.lessons.unconfirmed_limit:
            runtime.windows.learn(connection, prepared.outcome.model, limit)
        recorded = _record(connection, answered)
        if not recorded:
            return place.id, None
        conversation, main = recorded
        if not main or not prepared.may_need_summary:
            return conversation.id, None
        return conversation.id, runtime.summaries.claim_due(connection, conversation.pk, credential, main)

    unstored = History([], []) if place.conversation else place.history
    async with drafted(runtime.database, unstored, answered.indexed) as answered.draft:
        conversation_id = await runtime.summaries.write(write, credential, brief=_is_brief(answered))
    before, now = place.inherited, prepared.outcome
    if now.hidden_turns > before.hidden_turns and now.compaction_id == before.compaction_id:
        metrics.cuts.labels("automatic").inc()
    metrics.count_tokens("chat", reply.usage)
    return conversation_id


async def _read_reply(prepared: Prepared, reply: Reply) -> _Answered | None:
    """All that can be done before the write, which others wait for."""
    dialect, place, state = prepared.incoming.request.dialect, prepared.place, prepared.outcome.state
    try:
        readings = [dialect.read(message) for message in reply.messages]
    except Malformed:
        return None
    if not readings:
        return None
    stored = place.shared if place.conversation else 0
    new = place.history.bodies[max(stored - place.history.base.position - 1, 0) :]
    bodies = [jsontext.dumps(message) for message in reply.messages]
    indexed = await paced(chain(storing.index_bodies(dialect, new), storing.index(readings)), [*new, *bodies])
    # A provider that runs tools of its own reports all its rounds as one prompt, which is not what was sent.
    if not any(reading.has("other") for reading in readings):
        state = replace(state, calibration=state.calibration.corrected(prepared.tokens, reply.usage.prompt))
    return _Answered(
        prepared=prepared,
        outcome=replace(prepared.outcome, state=state, usage=reply.usage),
        readings=readings,
        bodies=bodies,
        response_id=reply.id,
        indexed=indexed,
        size=sum(map(len, [*new, *bodies])),
    )


def _is_brief(answered: _Answered) -> bool:
    """Whether the write only adds a few small messages, with nothing to copy, unmark or summarize."""
    place = answered.prepared.place
    return (
        len(answered.indexed) <= _FEW_MESSAGES
        and answered.size <= _FEW_BYTES
        and not (place.donor or answered.prepared.may_need_summary)
        and (not place.conversation or place.shared > place.conversation.head_position)
    )


def _record(connection: Connection, answered: _Answered) -> _Recorded | None:
    """None if the conversation was deleted meanwhile: a late reply must not bring it back."""
    incoming, place = answered.prepared.incoming, answered.prepared.place
    call = incoming.call
    if answered.prepared.scope_is_new:
        scopes.ensure(connection, call.workspace, call.agent)
    known = place.conversation
    if not known:
        if created := _begin(connection, answered, place.id, place.donor):
            return created
        known = conversations.by_id(connection, call.workspace, place.id)
    conversation = known and conversations.lock(connection, known.pk)
    if not known or not conversation:
        return None
    identity.check_joinable(incoming, conversation)
    if not call.conversation_id and conversation.head_id != known.head_id:
        # With no id, the reply that landed first keeps the conversation, and this one starts another.
        return _begin(connection, answered, identity.new_id(), conversation)
    return _extend(connection, answered, conversation)


def _begin(
    connection: Connection, answered: _Answered, conversation_id: str, donor: ConversationRecord | None
) -> _Recorded | None:
    incoming, place, outcome = answered.prepared.incoming, answered.prepared.place, answered.outcome
    dialect, history = incoming.request.dialect, place.history.extended(answered.readings, answered.bodies)
    conversation = storing.create(
        connection,
        dialect,
        history,
        answered.indexed,
        answered.draft,
        id=conversation_id,
        **incoming.owner,
        **storing.end_of(history, answered.readings[-1]),
        policy=place.own_policy,
        latest=jsontext.dumps(outcome),
        totals=usage.added(
            b"{}", chat=[outcome.usage], summarizer=answered.prepared.lessons.summarizer_usage
        ),
    )
    if not conversation:
        return None
    pk = conversation.pk
    if place.instructions:
        conversations.set_instructions(connection, pk, place.instructions.encoded())
    if donor or answered.prepared.lessons.summary:
        branch = Branch(connection, history, donor, place.moves, answered.prepared.lessons.summary)
        outcome = replace(outcome, compaction_id=_copy_marks(branch, pk).get(outcome.compaction_id))
        conversations.change(connection, pk, latest=jsontext.dumps(outcome))
    if donor:
        exchanges.copy(connection, donor.pk, pk)
    exchanges.add(
        connection, pk, history.last.anchor, jsontext.dumps(outcome), answered.response_id, time.time()
    )
    return _Recorded(conversation, history)


def _copy_marks(branch: Branch, pk: int) -> dict[int | None, int | None]:
    """Give a new conversation copies of what applies to it. Returns each new cut id by the old."""
    connection = branch.connection
    ids: dict[int | None, int | None] = {
        cut.id: marks.add_cut(connection, pk, cut).id for cut in branch.cuts()
    }
    for summary in reversed(list(branch.summaries(branch.history.last.turn))):
        marks.add_summary(
            connection, pk, dataclasses.replace(summary, compaction_id=ids.get(summary.compaction_id))
        )
    for pin in branch.pins():
        marks.add_pin(connection, pk, pin)
    return ids


def _extend(connection: Connection, answered: _Answered, conversation: ConversationRecord) -> _Recorded:
    incoming, place = answered.prepared.incoming, answered.prepared.place
    dialect, pk, now = incoming.request.dialect, conversation.pk, time.time()
    asked = _asked(connection, answered, conversation)
    history = asked.extended(answered.readings, answered.bodies)
    shared = messages.shared_length(connection, pk, conversation.head, history)
    side = not shared and not place.moves and identity.is_side_request(connection, conversation, asked)
    outcome = jsontext.dumps(answered.outcome)
    totals = usage.added(conversation.totals, chat=[answered.outcome.usage])

    if not side and shared <= conversation.head_position:
        messages.leave_main(connection, pk, shared)
    storing.add_messages(connection, dialect, pk, history, shared, answered.indexed, on_main=not side)
    if reworded := place.moves.get(conversation.head_id):
        marks.move(connection, pk, place.moves)
        exchanges.add(connection, pk, reworded, conversation.latest, None, conversation.updated_at)
    exchanges.add(connection, pk, history.last.anchor, outcome, answered.response_id, now)
    if side:
        conversations.change(connection, pk, totals=totals, updated_at=now)
        return _Recorded(conversation, None)

    if answered.outcome.instructions_digest != exchanges.decode(conversation.latest).instructions_digest:
        conversations.set_instructions(connection, pk, place.instructions.encoded())
    conversations.change(
        connection,
        pk,
        **({} if shared else storing.start_of(dialect, history)),
        **storing.end_of(history, answered.readings[-1]),
        agent=incoming.call.agent,
        user_digest=incoming.owner["user_digest"],
        latest=outcome,
        totals=totals,
        updated_at=now,
    )
    return _Recorded(conversation, history)


def _asked(connection: Connection, answered: _Answered, conversation: ConversationRecord) -> History:
    """The request's history, on top of what is stored now."""
    said, planned = answered.prepared.incoming.said, answered.prepared.place.history
    if not isinstance(said, Continuation):
        return said
    if planned.base.id == conversation.head_id:
        return History(planned.entries, planned.bodies, planned.base, MainBranch(connection, conversation.pk))
    bodies = answered.prepared.incoming.request.bodies
    if said.after:
        return messages.history_through(connection, conversation.pk, said.after).extended(
            said.readings, bodies
        )
    # Another append landed first. A whole turn can go after it, but nothing can go inside one.
    main = main_history(connection, conversation)
    if main.last.unfinished or not said.readings or said.readings[0].role != "user":
        raise Conflict(
            "Another request changed this conversation in mid-turn, so this reply was not stored.",
            code="conversation_changed",
        )
    return main.extended(said.readings, bodies)
