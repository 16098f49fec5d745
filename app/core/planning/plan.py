"""What the planner decides."""

from collections.abc import Mapping
from dataclasses import dataclass

from app.core.cuts import ManualCut, Summary
from app.core.history.chain import MessageMeta, Position, Turn
from app.core.history.rewording import Insert
from app.core.planning.budget import Budget
from app.core.planning.digest import Digest
from app.core.planning.forms import Form, Forms, Span, span_at
from app.core.planning.given import PlanInput
from app.core.planning.state import CarriedState, ItemKind
from app.core.policy import Strategy


@dataclass(slots=True)
class Plan:
    """What a request sends upstream, and the state that it passes to the next request."""

    input: PlanInput
    state: CarriedState
    budget: Budget | None
    strategy: Strategy
    by_turns: Position
    """The boundary that `keep_turns` alone would set."""
    wanted: Position
    """The boundary once every summary is ready."""
    eventually_hidden: int
    """How many turns are hidden once the boundary reaches `wanted`."""
    boundary: Position
    """Messages before this one are left out, except for what the spans keep."""
    hidden_steps: int
    kept: list[Turn]
    """The turns before the boundary that are still sent whole."""
    spans: list[Span]
    forms: Forms
    kept_as: Mapping[int, list[ItemKind]]
    """By position, why each hidden message that is still sent is kept."""
    inserts: list[Insert]
    digest: Digest
    summary: Summary | None
    tokens: int
    """The estimate for the whole request, before calibration."""
    lacks_summary: bool
    """Whether a summary is due: the best one available does not reach `wanted`."""
    worth_waiting: bool
    """Whether this request is the first to hide turns whose summary is not ready, and fits without them.

    Waiting for that summary would keep the turns from being missing from the context.
    """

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
        return span_at(self.spans, position)

    def form_of(self, meta: MessageMeta, span: Span) -> Form | None:
        """Tell how a message that is sent is shortened, or return None if it is sent as it is."""
        return self.forms.of(meta, span)

    def sends_words_of(self, position: int) -> bool:
        """Tell whether a message's words reach the model, in their place or in the digest."""
        if self.digest.quotes(position):
            return True
        span = self.span_at(position)
        form = span and self.form_of(self.input.history[position], span)
        return bool(span and not (form and (form.blocks or form.omitted)))
