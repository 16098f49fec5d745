"""A history together with what is stored about it: the planner's input, read only where it is needed."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from app.core import planner
from app.core.cuts import ManualCut, Summary
from app.core.history import Anchor, Entry, History
from app.core.plans import Plan, Situation
from app.core.policy import Policy
from app.core.state import Outcome
from app.dialects.context import SignedOver
from app.services import policies
from app.services.windows import Window, Windows
from app.store import exchanges, jobs, marks, messages, scopes
from app.store.conversations import ConversationRecord
from app.store.database import Connection
from app.store.jobs import Job


@dataclass
class Branch:
    """Valid for as long as its transaction lasts."""

    connection: Connection
    history: History
    source: ConversationRecord | None
    """The conversation whose cuts, summaries and pins apply, where the history holds their anchors."""
    moves: Mapping[str, Anchor] = field(default_factory=dict)
    """Stored messages that the history holds in another wording."""
    unstored_summary: Summary | None = None

    def __post_init__(self) -> None:
        self._marked = self.source.pk if self.source and self.source.marked else None
        self._deepest: dict[tuple[int, range], Summary | None] = {}

    @cached_property
    def job(self) -> Job | None:
        return jobs.of(self.connection, self._marked) if self._marked else None

    def cuts(self) -> list[ManualCut]:
        stored = marks.cuts(self.connection, self._marked, standing=True) if self._marked else []
        return [
            dataclasses.replace(cut, anchor=anchor) for cut in stored if (anchor := self._held(cut.anchor))
        ]

    def pins(self) -> list[Anchor]:
        stored = marks.pinned(self.connection, self._marked) if self._marked else []
        return [anchor for pin in stored if (anchor := self._held(pin))]

    def summaries(self, turn: int) -> Iterator[Summary]:
        """Those that end at or before a turn, the deepest first."""
        if self.unstored_summary and self.unstored_summary.anchor.turn <= turn:
            yield self.unstored_summary
        for summary in marks.summaries_within(self.connection, self._marked, turn) if self._marked else ():
            if (anchor := self._held(summary.anchor)) and self._ends_its_turn(anchor):
                yield dataclasses.replace(summary, anchor=anchor)

    def summary_within(self, turn: int, cleared: range) -> Summary | None:
        if (turn, cleared) not in self._deepest:
            fitting = (summary for summary in self.summaries(turn) if summary.cleared == cleared)
            self._deepest[turn, cleared] = next(fitting, None)
        return self._deepest[turn, cleared]

    def situation(self, current: int, policy: Policy, window: Window, basis: Outcome) -> Situation:
        """`basis` gives the request's overhead and cap, and the state that it starts from."""
        return Situation(
            history=self.history,
            current=current,
            policy=policy,
            window=window.tokens,
            overhead=basis.overhead,
            reply_cap=basis.reply_cap,
            state=basis.state,
            cuts=self.cuts(),
            pinned={pin.turn for pin in self.pins()},
            summary_within=self.summary_within,
            summarizing=self.job.turn if self.job and self.job.running else 0,
        )

    def signed_over(self, plan: Plan, same_head_as: Outcome | None = None) -> SignedOver:
        """With `same_head_as`, thinking that was signed under other instructions or tools is out of date."""
        outcomes: dict[int, dict[str, Outcome]] = {}

        def prefix_of(entry: Entry) -> str | None:
            span = plan.span_at(entry.position)
            if not self.source or not span:
                return None
            if span.start not in outcomes:
                found = exchanges.within(self.connection, self.source.pk, span.start, span.stop)
                outcomes[span.start] = {exchange.anchor.id: exchange.outcome for exchange in reversed(found)}
            outcome = outcomes[span.start].get(entry.id)
            if outcome and same_head_as and outcome.head_digests != same_head_as.head_digests:
                return ""
            return outcome.prefix if outcome else None

        return prefix_of

    def _held(self, anchor: Anchor) -> Anchor | None:
        anchor = self.moves.get(anchor.id, anchor)
        return anchor if self.history.holds(anchor) else None

    def _ends_its_turn(self, anchor: Anchor) -> bool:
        """A turn can go on after its summary was written. System messages alone do not count as that."""
        then, now = self.history[anchor.position], self.history.turn_end(anchor.turn)
        return (then.last_reply, then.total_results) == (now.last_reply, now.total_results)


@dataclass(slots=True)
class Standing:
    """A conversation between requests: the plan is the one that its next request would get."""

    conversation: ConversationRecord
    branch: Branch
    latest: Outcome
    window: Window
    plan: Plan


def main_history(connection: Connection, conversation: ConversationRecord) -> History:
    return messages.history_through(connection, conversation.pk, conversation.head_id)


def standing(
    connection: Connection,
    windows: Windows,
    conversation: ConversationRecord,
    history: History | None = None,
    *,
    ahead: bool = False,
) -> Standing:
    """A caller that holds the main branch passes it as `history`, which saves reading it."""
    branch = Branch(connection, history or main_history(connection, conversation), conversation)
    layers = scopes.cascade(connection, conversation.workspace, conversation.agent)
    policy = policies.resolved(*layers, conversation.policy)
    latest = exchanges.decode(conversation.latest)
    window = windows.of(connection, latest.model, policy.context_window)
    situation = branch.situation(branch.history.next_turn, policy, window, latest)
    return Standing(conversation, branch, latest, window, planner.plan(situation, ahead=ahead))
