"""Turning a plan into the messages that go upstream.

Before the boundary come the kept turns and standing context, the digest, the summary, and then, if the
boundary lies inside a turn, that turn's lead, its work log and a note for its hidden steps. Working state and
the previous reply change at most cuts, so they follow the digest, whose start then stays cached.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from app import jsontext
from app.core import shortening
from app.core.history.chain import MessageMeta
from app.core.history.message import Role
from app.core.history.steps import lead_end
from app.core.planning.digest import Section
from app.core.planning.forms import Form, Span
from app.core.planning.given import PlanInput
from app.core.planning.pieces import opening_step
from app.core.planning.plan import Plan
from app.core.planning.standing import WORDS, name_for
from app.core.redaction import MARK
from app.core.refs import ref_to
from app.core.tokens import MESSAGE_TOKENS
from app.dialects.base import Dialect
from app.dialects.joining import Joiner
from app.dialects.messages.marks import MarkPlace
from app.dialects.messages.thinking import ThinkingFilter
from app.jsontext import Encoded, Json

_SUMMARY_HEADING = "Summary of the earlier part of this conversation, which is no longer shown:"
_ACKNOWLEDGEMENT = "Understood. I will continue from that summary."
_NO_REPLY = "[no reply]"
_PAGE_CHARACTERS = 2000
_CHANGING = frozenset({"working_state", "previous_reply"})


class Rendered(NamedTuple):
    """The messages that go upstream for one plan."""

    bodies: list[Encoded]
    shortened: int
    """How many messages are sent in their usual place, but shortened or replaced by a note."""
    stable: list[MarkPlace]
    """Candidates for cache marks, the most valuable first: ends of prefixes that later requests will keep."""


def render_messages(
    dialect: Dialect, plan: Plan, quotation: str | None, thinking: ThinkingFilter | None, paged: bool = False
) -> Rendered:
    """Return the messages that a plan sends.

    `quotation` is recalled text, which is put at the start of the current turn. With `paged`, the digest is
    split into several content blocks, so that a cache mark can fall inside it.
    """
    return _Renderer(dialect, plan, quotation, thinking).render(paged)


class _Renderer:
    """Builds one request's messages in order, and notes the places that are worth a cache mark."""

    def __init__(
        self, dialect: Dialect, plan: Plan, quotation: str | None, thinking: ThinkingFilter | None
    ) -> None:
        self.dialect, self.plan, self.quotation, self.thinking = dialect, plan, quotation, thinking
        self.history = history = plan.input.history
        # This must not be a method of the renderer. The joiner holds it, and the reference cycle would keep
        # the request's body in memory until a full garbage collection.
        self.changed: Callable[[object], None] = thinking.changed if thinking else lambda _: None
        self.joiner = Joiner(dialect, self.changed)
        self.inserts, self.spans = deque(plan.inserts), deque(plan.spans)
        self.shortened = 0
        self.next_position = 0
        self.may_need_bridge = False
        """Whether the last message is Cutline's own, an insert or a piece, so a gap after it is bridged."""
        self.quoted_at = history.turn_start(plan.input.current) if quotation else None
        self.previous_turn = history.turn_start(plan.input.current - 1) if quotation else None
        self.before_turns: list[MarkPlace] = []
        self.after_lead: list[MarkPlace] = []
        # If the current turn is the first that is sent and outputs are already being cleared, the next cut
        # will hide its steps and keep its lead. The end of the lead is then worth a cache mark.
        steps_go_next = plan.state.trim.outputs and plan.first_sent_turn == plan.input.current
        self.lead_end = lead_end(history, plan.input.current) if steps_go_next else None

    def render(self, paged: bool) -> Rendered:
        plan, turn = self.plan, self.plan.first_sent_turn
        turn_start, summary = self.history.turn_start(turn), plan.summary
        stable = self._add_stable_spans(turn_start)
        if plan.digest.turns:
            stable += self._add_digest(plan.digest.turns, "", paged)
        summary_text = f"{_SUMMARY_HEADING}\n\n{summary.text}" if summary else ""
        if summary and (summary.anchor.turn < turn or not plan.hidden_steps):
            self._add_own_text(summary_text, reply=_ACKNOWLEDGEMENT)
        self._add_spans_before(turn_start)
        if plan.hidden_steps:
            after_note = self._take_thinking_steps()
            stable += self._add_stable_spans(plan.boundary)
            if after_note:
                self._add_spans_before(plan.boundary)
            last, count = self.history[plan.boundary - 1], plan.boundary - lead_end(self.history, turn)
            note = shortening.steps_note(plan.hidden_steps, ref_to(last.id, count), bool(plan.digest.steps))
            note = f"{summary_text}\n\n{note}" if summary and summary.anchor.turn == turn else note
            if plan.digest.steps:
                stable += self._add_digest(plan.digest.steps, f"\n\n{note}", paged)
            else:
                self._add_own_text(note)
            self.spans.extendleft(reversed(after_note))
        self._add_spans_before(len(self.history))
        self._add_inserts_through(len(self.history))
        if self.may_need_bridge and plan.input.current > self.history.last.turn:
            self.joiner.bridge_to("user")
        places = [*reversed(self.before_turns), *self.after_lead, *reversed(stable)]
        reply = self.history.last.last_reply
        bodies = self.joiner.bodies(lambda: self.history.read(max(reply, 0), reply + 1)[1])
        return Rendered(bodies, self.shortened, places)

    def _take_thinking_steps(self) -> list[Span]:
        """Remove and return the kept steps of the turn, if its first step is kept for its thinking.

        The model treats each user message as the start of a turn. The note for the hidden steps is a user
        message, so the caller puts these steps after it.
        """
        if not (opening := opening_step(self.plan.input)):
            return []
        taken = [
            span
            for span in self.spans
            if span.piece
            and span.start >= opening.position
            and not span.piece.blocks
            and self.history[span.start].role in ("assistant", "tool")
        ]
        self.spans = deque(span for span in self.spans if span not in taken)
        return taken

    def _here(self) -> list[MarkPlace]:
        """Return the place of the last message so far, as a list that is empty if there is none."""
        return [MarkPlace(len(self.joiner) - 1)] if len(self.joiner) else []

    def _add_own_text(self, text: str, reply: str | None = None) -> None:
        """Add a user message that Cutline wrote."""
        self._add_own(jsontext.dumps(self.dialect.say("user", text)), text, reply)

    def _add_own(self, body: bytes, name: str, reply: str | None = None) -> None:
        self.joiner.bridge_to("user")
        self.joiner.add([body], "user", reply)
        self.changed(name)
        self.may_need_bridge, self.next_position = True, -1

    def _add_digest(self, section: Section, ending: str, paged: bool) -> list[MarkPlace]:
        """Add a section of the digest, and return the place of its last full page if it has several."""
        key = self.dialect.api, paged
        if not (known := section.derived.get(key)) or known[0] != ending:
            known = section.derived[key] = ending, *_digest_message(self.dialect, section, ending, paged)
        _, body, name, pages = known
        self._add_own(body, name)
        return [MarkPlace(len(self.joiner) - 1, pages - 2)] if pages > 1 else []

    def _add_inserts_through(self, position: int) -> None:
        while self.inserts and self.inserts[0].before <= position:
            insert = self.inserts.popleft()
            if insert.before != self.next_position:
                self.joiner.bridge_to(insert.roles[0])
            self.joiner.add(list(insert.bodies), insert.roles[-1])
            self.may_need_bridge, self.next_position = True, insert.before

    def _add_stable_spans(self, stop: int) -> list[MarkPlace]:
        """Add the spans before a position, up to the first that the next cut is likely to change."""
        kinds = self.plan.kept_as
        changing = (span.start for span in self.spans if _CHANGING.intersection(kinds.get(span.start, ())))
        # A provider's own compaction at the start of a history has to stay first.
        stop = min(stop, next((at for at in changing if at or not self.history[0].lasting_turn), stop))
        self._add_spans_before(stop)
        self._add_inserts_through(stop - 1)
        return self._here()

    def _add_spans_before(self, stop: int) -> None:
        while self.spans and self.spans[0].start < stop:
            self._add_span(self.spans.popleft())

    def _add_span(self, span: Span) -> None:
        dropped = self.history.rewording.dropped
        if max(span.start, dropped.start) < (resumed := min(span.stop, dropped.stop)):
            # The messages that the client dropped may be most of a long history, so they are not even read.
            self._add_span(span._replace(stop=max(span.start, dropped.start)))
            if self.next_position == max(span.start, dropped.start):
                self.next_position = resumed
            span = span._replace(start=resumed)
        metas, bodies = self.history.read(span.start, span.stop)
        if (
            span.piece
            or self._is_shortened(span)
            or self.quotation
            or self.thinking
            or self.history.rewording
            or self.plan.input.redacted
        ):
            for meta, body in zip(metas, bodies, strict=True):
                self._add_message(meta, body, span)
        elif metas:
            self._bridge_gap(metas[0], metas[0].role, span)
            self.joiner.add(bodies, metas[-1].role)
            self.next_position = span.stop

    def _is_shortened(self, span: Span) -> bool:
        """Tell whether a span may hold a message that the trim changes."""
        trim, before, last = self.plan.state.trim, self.history[span.start - 1], self.history[span.stop - 1]
        bulk = last.total_output_tokens + last.total_argument_tokens
        has_bulk = bulk > before.total_output_tokens + before.total_argument_tokens
        others = trim.omitted or trim.stripped or trim.truncated_texts or span.start < trim.reasoning
        return span.start < trim.shortened_before and bool(has_bulk or others)

    def _bridge_gap(self, meta: MessageMeta, role: Role, span: Span) -> None:
        """Add a bridge if messages were left out before this one.

        A gap between whole turns needs none, since they meet just as the client's own turns do.
        """
        if meta.position != self.next_position and (self.may_need_bridge or span.piece):
            self.joiner.bridge_to(role)
        self.may_need_bridge = bool(span.piece)

    def _add_message(self, meta: MessageMeta, body: Encoded, span: Span) -> None:
        dialect, role = self.dialect, meta.role
        if meta.position in (self.quoted_at, self.previous_turn):
            self.before_turns += self._here()
        if meta.position == self.lead_end and not self.plan.hidden_steps:
            self.after_lead = self._here()
        self._add_inserts_through(meta.position)
        form, altered = self.plan.form_of(meta, span) if body else None, False
        if redacted := self.plan.input.redacted:
            # Unchanged messages from the first sent turn on are passed on as the client wrote them.
            # Everything else is sent by Cutline's choice, so it is redacted.
            if form or span.piece or meta.turn < self.plan.first_sent_turn:
                body = redacted(body)
            # Thinking that was signed before the redaction is no longer valid after this message.
            altered = MARK.encode() in bytes(body)
        if form:
            message = in_form(dialect, self.plan.input, jsontext.loads(body), form)
            body, altered = jsontext.dumps(message) if message else b"", True
            if not span.piece:
                self.shortened += 1
        if not body:
            self.next_position += meta.position == self.next_position and not span.piece
            return
        if form and form.blocks:
            # Blocks that are sent without the rest of their message neither answer a call nor ask for the
            # next reply, so they become a separate user message.
            role, self.next_position = "user", -1
        if (
            dialect.refuses_empty_replies
            and _is_empty_reply(dialect, meta, body)
            and meta != self.history.last
        ):
            body = jsontext.dumps(dialect.say("assistant", _NO_REPLY))
        change: object = bytes(body) if altered else None
        if meta.position == self.quoted_at and self.quotation:
            body = jsontext.dumps(dialect.with_preface(jsontext.loads(body), self.quotation))
            change = change, self.quotation
        self._bridge_gap(meta, role, span)
        self.joiner.add([self.thinking.admit(meta, body, change) if self.thinking else body], role)
        self.next_position = meta.position + 1


def _digest_message(dialect: Dialect, section: Section, ending: str, paged: bool) -> tuple[bytes, str, int]:
    """Return a section's encoded message, a hash of its text, and its number of pages.

    A cached prefix can end only where a content block does, so each page is a block.
    """
    pages, text = [""], section.text + ending
    for block in section.blocks if paged else ():
        if len(pages[-1]) >= _PAGE_CHARACTERS:
            pages.append("")
        pages[-1] += block
    pages[-1] += ending
    message = dialect.say_blocks(pages) if len(pages) > 1 else dialect.say("user", text)
    return jsontext.dumps(message), name_for(text), len(pages)


def _is_empty_reply(dialect: Dialect, meta: MessageMeta, body: Encoded) -> bool:
    """Tell whether a message is an empty reply. Models produce these, but the API refuses them as input."""
    return (
        meta.role == "assistant"
        and meta.tokens == MESSAGE_TOKENS
        and not dialect.parse_encoded(body).has("reasoning")
    )


def in_form(dialect: Dialect, given: PlanInput, message: Json, form: Form) -> Json | None:
    """Return a message as it is sent, or None if nothing is left of it."""
    meta = form.sent.meta
    if form.omitted:
        run = form.omitted
        note = shortening.omitted_note(len(run), ref_to(given.history[run[-1]].id, len(run)))
        return dialect.say(meta.role if len(run) == 1 else "user", note) if meta.position == run[0] else None
    parsed = dialect.parse(message)
    if form.blocks:
        blocks = given.client.standing_blocks(parsed, meta.turn)
        texts = [text for names, text in blocks if names[0] in form.blocks]
        if WORDS in form.blocks and (words := given.client.words(parsed)):
            texts.append(words)
        return dialect.say_blocks(texts) if texts else None
    writers = {
        "outputs": dialect.with_outputs,
        "reasoning": dialect.with_reasoning,
        "arguments": dialect.with_arguments,
        "text": dialect.with_text,
    }
    for each in form.shortenings:
        message = writers[each.target](message, each.rewriter(form.sent, parsed))
    return message
