"""What the planner is given, and what it decides."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from app.core.client import ANY_CLIENT, Client
from app.core.cuts import ManualCut, Summary
from app.core.history.branch import History
from app.core.history.chain import MessageMeta, Position, Turn
from app.core.history.message import ParsedMessage
from app.core.history.rewording import Insert
from app.core.planning.budget import Budget
from app.core.planning.digest import Digest
from app.core.planning.forms import Form, form_of
from app.core.planning.state import Allowance, CarriedState, Piece
from app.core.policy import Policy, Strategy
from app.core.storage import Storage
from app.jsontext import Encoded


class RefusedAttempt(NamedTuple):
    """An attempt that the upstream answered with an overflow error."""

    tokens: int
    """Its estimate."""
    stated_limit: int | None
    number: int
    """How many were refused before it."""


@dataclass(slots=True)
class PlanInput:
    """All that a plan depends on. The cuts and pins are those that apply to this history."""

    history: History
    current: Turn
    """The turn being answered."""
    parse: Callable[[Encoded], ParsedMessage]
    policy: Policy
    window: int | None
    overhead: int = 0
    """The estimate for instructions and tool definitions."""
    reply_cap: int | None = None
    state: CarriedState = field(default_factory=CarriedState)
    cuts: Sequence[ManualCut] = ()
    """The manual cuts in force, oldest first."""
    pinned: Collection[Turn] = ()
    pinned_messages: Collection[Position] = ()
    client: Client = ANY_CLIENT
    storage: Storage | None = None
    """The conversation whose summaries and search index serve this history."""
    unstored_summary: Summary | None = None
    """Written for a conversation that is not stored yet."""
    summarizing: Position | None = None
    """The message through which a summary is being written."""
    refused: RefusedAttempt | None = None
    allowance: Allowance | None = None
    """What refusals of this request have shown of the limits on attachments and bytes."""
    other_bytes: int = 0
    """The request's size apart from its messages."""

    def turn_at(self, position: Position) -> Turn:
        """Give the turn that a boundary at this position lies in, or at the start of."""
        return self.history[position].turn if position < len(self.history) else self.current


class Span(NamedTuple):
    """A run of messages that is sent."""

    start: int
    stop: int
    verbatim: bool = False
    piece: Piece | None = None
    """Set for one hidden message that is sent as standing context."""


@dataclass(slots=True)
class Plan:
    """What a request carries, and the state that it hands on."""

    input: PlanInput
    state: CarriedState
    budget: Budget | None
    strategy: Strategy
    by_turns: Position
    """The boundary that `keep_turns` alone would set."""
    wanted: Position
    """The boundary once every summary is ready."""
    eventually_hidden: int
    """How many turns are hidden then."""
    boundary: Position
    """Messages before this one are left out, but for what the spans keep."""
    hidden_steps: int
    kept: list[Turn]
    spans: list[Span]
    spared: Mapping[int, Piece]
    """By position, the standing context that no shortening touches."""
    inserts: list[Insert]
    digest: Digest | None
    summary: Summary | None
    tokens: int
    """The estimate for the whole request, before calibration."""
    lacks_summary: bool
    worth_waiting: bool
    """From this request on, turns go unsummarized; the summary that is due would prevent it."""

    @property
    def first_sent_turn(self) -> Turn:
        return self.input.turn_at(self.boundary)

    @property
    def hidden_turns(self) -> int:
        return self.first_sent_turn - 1 - len(self.kept)

    @property
    def manual_cut(self) -> ManualCut | None:
        """The newest manual cut that has taken effect."""
        return next((cut for cut in reversed(self.input.cuts) if cut.status == "done"), None)

    @property
    def pending_cut(self) -> ManualCut | None:
        return next((cut for cut in self.input.cuts if cut.status == "summarizing"), None)

    def span_at(self, position: int) -> Span | None:
        return next((span for span in self.spans if span.start <= position < span.stop), None)

    def form_of(self, meta: MessageMeta, span: Span) -> Form | None:
        """Tell how a message that is sent is shortened. None: it goes as it is."""
        if span.verbatim:
            return None
        return form_of(meta, self.state.trim, span.piece or self.spared.get(meta.position), bool(span.piece))

    def sends_words_of(self, position: int) -> bool:
        """Tell whether a user message's words reach the model, in their place or in the digest."""
        span = self.span_at(position)
        form = span and self.form_of(self.input.history[position], span)
        in_place = span and not (form and (form.blocks or form.omitted))
        return bool(in_place or (self.digest and position in self.digest.whole))
