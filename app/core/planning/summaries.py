"""Which summary serves a history, and what the next one has to cover."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.core.cuts import Summary, cleared_turns
from app.core.history.chain import Anchor, MessageMeta, Turn
from app.core.history.message import Api
from app.core.history.rewording import anchor_in
from app.core.planning.plan import Plan, PlanInput
from app.core.policy import Policy
from app.core.tokens import estimate
from app.jsontext import Encoded


def summaries_through(given: PlanInput, turn: Turn) -> Iterator[Summary]:
    """Give the history's summaries that end at or before a turn, the deepest first."""
    history, unstored = given.history, given.unstored_summary
    if unstored and unstored.anchor.turn <= turn:
        yield unstored
    for summary in given.storage.summaries(turn) if given.storage else ():
        if anchor := anchor_in(history, given.reanchored, summary.anchor):
            # A turn can go on after its summary was written. System messages alone do not count as that.
            then, now = history[anchor.position], history.turn_end(anchor.turn)
            if (then.last_reply, then.total_results) == (now.last_reply, now.total_results):
                yield dataclasses.replace(summary, anchor=anchor)


def deepest_summary(given: PlanInput, turn: Turn) -> Summary | None:
    """Find the deepest summary through a turn that leaves out just the turns which are cleared now."""
    cleared = cleared_turns(given.cuts)
    return next((summary for summary in summaries_through(given, turn) if summary.cleared == cleared), None)


@dataclass(frozen=True, slots=True)
class SummaryTask:
    """All that is needed to write one summary."""

    api: Api
    policy: Policy
    tokens: int
    previous: str | None
    messages: Sequence[tuple[MessageMeta, Encoded]]
    focus: str | None
    anchor: Anchor
    cleared: range
    pending_cut: int | None
    """The manual cut that waits for it."""
    owner: int | None
    """The newest manual cut that it is written for or builds on."""

    def summary(self, text: str) -> Summary:
        return Summary(0, self.anchor, self.cleared, self.owner, text, estimate(text))


def summary_task(plan: Plan, api: Api) -> SummaryTask:
    """Describe the summary that a plan lacks: the one before it, and the messages hidden since."""
    given, cut = plan.input, plan.pending_cut
    history, cleared = given.history, cleared_turns(given.cuts)
    through = cut.anchor.turn if cut else given.turn_at(plan.wanted) - 1
    previous = deepest_summary(given, Turn(through - 1))
    start, stop = previous.anchor.position + 1 if previous else 0, history.turn_start(through + 1)
    # The messages on either side of the turns that were cleared.
    ranges = [
        (start, min(history.turn_start(cleared.start), stop)),
        (max(start, history.turn_start(cleared.stop)), stop),
    ]
    return SummaryTask(
        api=api,
        policy=given.policy,
        tokens=plan.budget.summary if plan.budget else given.policy.summary_tokens,
        previous=previous.text if previous else None,
        messages=[message for span in ranges for message in zip(*history.read(*span), strict=True)],
        focus=cut.focus if cut else None,
        anchor=history.turn_end(through).anchor,
        cleared=cleared,
        pending_cut=cut.id if cut else None,
        owner=cut.id if cut else previous.compaction_id if previous else None,
    )
