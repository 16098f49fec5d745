"""Describing stored messages, with whether and in what form each is sent to the model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from app import jsontext
from app.core.client import Client
from app.core.cuts import PinScope
from app.core.history import steps
from app.core.history.calls import calls_in
from app.core.history.message import ParsedMessage
from app.core.history.steps import Read
from app.core.planning import planner
from app.core.planning.coverage import Coverage
from app.core.planning.digest.entries import Entry
from app.core.planning.given import PlanInput
from app.core.planning.plan import Plan
from app.core.planning.state import Passage, Recall
from app.dialects import DIALECTS
from app.dialects.messages.thinking import ThinkingFilter
from app.dialects.rendering import in_form, render_messages
from app.jsontext import Json
from app.lazy import cached_property
from app.services.conversations import turns
from app.services.pages import moment
from app.services.snapshots import ConversationSnapshot
from app.store import exchanges, listings
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.messages import MessageRow
from app.views import conversations as views

_CALLS_LOOKED_BACK = 16

Listed = Sequence[tuple[MessageRow, int]]
"""Messages, each with the chapter that it is listed in."""


def describe(
    snapshot: ConversationSnapshot, conversation: ConversationRecord, listed: Listed
) -> list[views.StoredMessage]:
    describer = _Describer(snapshot, conversation, listed)
    return [describer.view(row, chapter) for row, chapter in listed]


class _Describer:
    def __init__(
        self, snapshot: ConversationSnapshot, conversation: ConversationRecord, listed: Listed
    ) -> None:
        self.snapshot, self.dialect = snapshot, DIALECTS[conversation.api]
        self.plan = plan = planner.plan(snapshot.input)
        rows, connection, coverage = [row for row, _ in listed], snapshot.connection, Coverage(plan)
        self.parsed = {row.meta.id: self.dialect.parse(jsontext.loads(row.body)) for row in rows}
        self.recalled = _recalled(connection, conversation.pk, plan, rows)
        self.mid_turn = self._mid_turn_words(rows)
        self.digested: dict[int, list[Entry]] = defaultdict(list)
        for entry in plan.digest.entries:
            self.digested[entry.position].append(entry)
        self.turns: dict[tuple[int, int], tuple[turns.TurnOutline, views.TurnState]] = {}
        for chapter in {chapter for _, chapter in listed}:
            closed, numbers = (
                conversation.closed(chapter),
                {row.meta.turn for row, it in listed if it == chapter},
            )
            for turn in turns.outlines(
                listings.outline(connection, conversation.pk, closed, numbers)
            ).values():
                state = turns.closed_state(turn) if closed else turns.state_of(plan, coverage, turn)
                self.turns[chapter, turn.number] = turn, state

    def view(self, row: MessageRow, chapter: int) -> views.StoredMessage:
        plan, meta, parsed = self.plan, row.meta, self.parsed[row.meta.id]
        entries = self.digested[meta.position] if row.on_main else []
        sent, is_shortened = self._as_sent(row, parsed) if row.on_main else (None, False)
        kept_as = plan.kept_as.get(meta.position, ()) if sent else ()
        turn, turn_state = self.turns[chapter, meta.turn]
        step = turn.step_at(meta.position)
        scope: PinScope | None = None
        if row.on_main and (meta.turn in plan.input.pinned or meta.position in plan.input.pinned_messages):
            scope = "message" if meta.position in plan.input.pinned_messages else "turn"
        return views.StoredMessage(
            id=meta.id,
            position=meta.position,
            chapter=chapter,
            turn=meta.turn,
            turn_state=turn_state,
            step=step,
            starts_step=step is not None and turn.steps[step - 1] == meta.position,
            in_context=bool(sent),
            pinned=bool(scope),
            pin_scope=scope,
            standing=bool(kept_as),
            kept_as=list(dict.fromkeys(kept_as)),
            in_digest=any(entry.whole for entry in entries),
            in_work_log=any(entry.in_log for entry in entries),
            shortened=is_shortened,
            thinking_left_out=bool(
                sent and parsed.has("reasoning") and meta.position in self._without_thinking
            ),
            role=meta.role,
            message=parsed.json,
            parts=_parts(parsed),
            user_words=_user_words(plan.input.client, parsed),
            mid_turn_words=self.mid_turn[meta.id],
            sent_parts=_parts(self.dialect.parse(sent)) if sent and sent != parsed.json else None,
            recalled=self.recalled.get(meta.id, []),
            created_at=moment(row.created_at),
        )

    def _as_sent(self, row: MessageRow, parsed: ParsedMessage) -> tuple[Json | None, bool]:
        """Return a message as it is sent, or None if it is not, and whether Cutline has shortened it."""
        plan, history, at = self.plan, self.plan.input.history, row.meta.position
        # If the client has rewritten the message, the model gets that wording, not the stored one.
        [meta], [body] = history.read(at, at + 1) if history.rewording else ([row.meta], [row.body])
        if not (body and (span := plan.span_at(at))):
            return None, False
        whole = jsontext.loads(body) if history.rewording else parsed.json
        sent = in_form(self.dialect, plan.input, whole, form) if (form := plan.form_of(meta, span)) else whole
        return sent, bool(sent and sent != whole)

    @cached_property
    def _without_thinking(self) -> set[int]:
        """The positions of the replies whose signed thinking a cut has made invalid."""
        plan, snapshot = self.plan, self.snapshot
        is_changed = plan.boundary or plan.state.trim.shortened_before
        if not (is_changed and self.dialect.signs_thinking) or snapshot.keeps_thinking:
            return set()
        render_messages(self.dialect, plan, None, thinking := ThinkingFilter(plan, snapshot.exchanges))
        return thinking.left_out

    def _mid_turn_words(self, rows: Sequence[MessageRow]) -> dict[str, list[str]]:
        """Find, by message, what the user said in tool results and system messages."""
        plan_input, found = self.plan.input, defaultdict[str, list[str]](list)
        ordered = sorted(rows, key=lambda row: (row.chapter, row.meta.position))
        read = [Read(row.meta, self.parsed[row.meta.id]) for row in ordered]
        if read and read[0].meta.role == "tool" and ordered[0].on_main:
            # The page starts with a tool result, so the call that it answers is read from before the page.
            start = max(read[0].meta.last_reply - _CALLS_LOOKED_BACK, 0)
            read[:0] = steps.read(plan_input.history, plan_input.parse, start, read[0].meta.position)
        for step in steps.grouped(read):
            for position, words in _said_in(step, plan_input):
                found[next(meta.id for meta, _ in step if meta.position == position)].append(words)
        return found


def _said_in(step: Sequence[Read], plan_input: PlanInput) -> Iterator[tuple[int, str]]:
    """Yield what the user said inside a step, each text with the position of the message that holds it."""
    client = plan_input.client
    for call in calls_in(step, client, plan_input.history):
        notices = [call.result.text[at.start : at.stop] for at in call.notices if call.result]
        for words in filter(None, [call.answer or call.reason, *map(client.words_in_notice, notices)]):
            yield call.result_position, words
    for meta, message in step:
        if meta.role in ("tool", "system") and (words := client.words(message).strip()):
            yield meta.position, words


def _user_words(client: Client, message: ParsedMessage) -> str | None:
    """Return a message's text without what its client added, or None if the client added nothing."""
    if message.role == "assistant" or not client.name:
        return None
    words = client.words_in_notice(message.text) if message.role == "system" else client.words(message)
    return None if words.strip() == message.text.strip() else words


def _parts(message: ParsedMessage) -> list[views.MessagePart]:
    shown = [part for part in message.parts if part.text or part.kind != "text"]
    return [views.MessagePart(part.kind, part.text, part.name, part.call_id) for part in shown]


def _recalled(
    connection: Connection, pk: int, plan: Plan, rows: list[MessageRow]
) -> dict[str, list[views.Recalled]]:
    """Return the passages that were recalled for each reply, keyed by the reply's id."""
    replies = [row.meta.position for row in rows if row.meta.role == "assistant"]
    recalls = {each.anchor.id: each.stats.state.recall for each in exchanges.at(connection, pk, replies)}
    positions = {passage.position for recall in recalls.values() if recall for passage in recall.passages}
    quoted = {meta.id: (meta, plan.input.parse(body)) for meta, body in plan.input.history.pick(positions)}

    def view(recall: Recall, passage: Passage) -> views.Recalled:
        meta, message = quoted[passage.message_id]
        text = message.transcript if recall.unescaped else message.written_out(str)
        return views.Recalled(
            meta.id, meta.position, meta.turn, meta.role, text[passage.start : passage.stop]
        )

    return {
        reply: [view(recall, each) for each in recall.passages if each.message_id in quoted]
        for reply, recall in recalls.items()
        if recall
    }
