"""Turning a plan into the messages that go upstream."""

from collections.abc import Callable
from dataclasses import dataclass, field

import xxhash

from app import jsontext
from app.core import shortening
from app.core.history import Entry
from app.core.layout import Form, form_of
from app.core.plans import Plan
from app.core.tokens import MESSAGE_TOKENS, estimate
from app.dialects.base import Dialect
from app.jsontext import Encoded, Json

_SUMMARY_HEADING = "Summary of the earlier part of this conversation, which is no longer shown:"
_ACKNOWLEDGEMENT = "Understood. I will continue from that summary."
_NO_REPLY = "[no reply]"

SignedOver = Callable[[Entry], str | None]
"""The prefix that a reply was made over; None for a reply that did not come through Cutline."""


@dataclass(slots=True)
class Outgoing:
    bodies: list[Encoded] = field(default_factory=list)
    shortened: int = 0
    prefix: str | None = None
    """Names exactly this context, where thinking is signed over it."""
    thinking_left_out: int = 0


def render(
    dialect: Dialect,
    plan: Plan,
    recalled: tuple[int, str] | None = None,
    signed_over: SignedOver | None = None,
) -> Outgoing:
    """`recalled` is a quotation and the position of the user message that it goes before."""
    history, shape = plan.situation.history, plan.state.shape
    outgoing = Outgoing()
    signing = _Signing(dialect, signed_over) if dialect.signs_thinking else None
    # A pair of messages, not a merge: roles still alternate, and no message of the client's is altered.
    summary_at = history.turn_start(plan.boundary + 1) if plan.summary else None
    untouched = not (shape.outputs or shape.arguments or shape.middles or recalled or signing)
    for span in plan.spans:
        if plan.summary and span.start == summary_at:
            text = f"{_SUMMARY_HEADING}\n\n{plan.summary.text}"
            pair = [dialect.say("user", text), dialect.say("assistant", _ACKNOWLEDGEMENT)]
            outgoing.bodies += map(jsontext.dumps, pair)
            summary_at = None
            if signing:
                signing.changed(text)
        entries, bodies = history.read(span.start, span.stop)
        if untouched:
            outgoing.bodies += bodies
            continue
        for entry, body in zip(entries, bodies, strict=True):
            form = None if span.verbatim else form_of(entry, shape)
            quotation = recalled[1] if recalled and recalled[0] == entry.position else None
            if form:
                body = jsontext.dumps(shortened(dialect, jsontext.loads(body), form))
                outgoing.shortened += 1
            if (
                dialect.refuses_empty_replies
                and _is_empty_reply(dialect, entry, body)
                and entry != history.last
            ):
                body = jsontext.dumps(dialect.say("assistant", _NO_REPLY))
            if quotation:
                body = jsontext.dumps(dialect.with_preface(jsontext.loads(body), quotation))
            outgoing.bodies.append(signing.admit(entry, body, form or quotation) if signing else body)
    if signing:
        outgoing.prefix, outgoing.thinking_left_out = signing.prefix(), signing.left_out
    return outgoing


def _is_empty_reply(dialect: Dialect, entry: Entry, body: Encoded) -> bool:
    """Models give these, and would then refuse every later request that holds one."""
    return (
        entry.role == "assistant"
        and entry.tokens == MESSAGE_TOKENS
        and not dialect.read_encoded(body).has("reasoning")
    )


def shortened(dialect: Dialect, message: Json, form: Form) -> Json:
    if form.arguments:
        return dialect.with_arguments(message, shortening.shortened_arguments)
    if form.result_tokens is None:
        return dialect.with_results(message, shortening.cleared_output)
    sizes = [estimate(part.text) for part in dialect.read(message).parts if part.kind == "result"]
    each = shortening.fair_share(sizes, form.result_tokens)
    return dialect.with_results(message, lambda text: shortening.without_middle(text, each))


class _Signing:
    """Leaves out the thinking whose prefix has changed, which the upstream would refuse.

    The running digest covers which messages went before, in which form, and which kept their thinking.
    """

    def __init__(self, dialect: Dialect, signed_over: SignedOver | None) -> None:
        self._dialect = dialect
        self._signed_over = signed_over
        self._digest = xxhash.xxh3_128()
        self._as_the_client_has_it = True
        self._next_position = 0
        self.left_out = 0

    def prefix(self) -> str:
        return self._digest.hexdigest()

    def changed(self, how: object) -> None:
        self._as_the_client_has_it = False
        self._digest.update(ascii(how).encode())

    def admit(self, entry: Entry, body: Encoded, change: object) -> Encoded:
        if entry.position != self._next_position:
            self._as_the_client_has_it = False
        self._next_position = entry.position + 1
        if self._signed_over and entry.role == "assistant" and (bare := self._dialect.without_thinking(body)):
            prefix = self._signed_over(entry)
            if not (self._as_the_client_has_it if prefix is None else prefix == self.prefix()):
                body, change = jsontext.dumps(bare), (change, "bare")
                self.left_out += 1
        self._digest.update(entry.id.encode())
        if change:
            self.changed(change)
        return body
