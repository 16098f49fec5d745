"""Chooses the summary to send with a history, and describes what the next one has to cover."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.core.clearing import cleared_by
from app.core.cuts import Cleared, Summary
from app.core.history.chain import Anchor, MessageMeta, Position
from app.core.history.message import Api
from app.core.history.steps import lead_end
from app.core.planning import cut_points
from app.core.planning.given import PlanInput
from app.core.planning.plan import Plan
from app.core.policy import Policy
from app.core.tokens import estimate
from app.jsontext import Encoded


def boundary_after(given: PlanInput, anchor: Anchor) -> Position:
    """Return the boundary that hides everything up to and including the anchor.

    If no reply or result follows the anchor in its turn, the boundary is the end of that turn, so trailing
    system messages are hidden too.
    """
    history = given.history
    then, now = history[anchor.position], history.turn_end(anchor.turn)
    ended = (then.last_reply, then.total_results) == (now.last_reply, now.total_results)
    return Position(now.position + 1 if ended else anchor.position + 1)


def summaries_before(given: PlanInput, boundary: int) -> Iterator[Summary]:
    """Yield the history's summaries that end at a cut point at or before a boundary, the deepest first."""
    history, unstored = given.history, given.unstored_summary
    if unstored and unstored.anchor.position < boundary:
        yield unstored
    for summary in (
        given.storage.summaries(history[boundary - 1].anchor) if given.storage and boundary else ()
    ):
        if history.holds(summary.anchor):
            end = boundary_after(given, summary.anchor)
            if end == boundary or (end < boundary and cut_points.at_or_before(given, end) == end):
                yield summary


def deepest_summary(given: PlanInput, boundary: int) -> Summary | None:
    """Find the deepest summary before a boundary that was written with the same messages cleared as now."""
    cleared = cleared_by(given.cuts, given.history)
    return next((each for each in summaries_before(given, boundary) if each.cleared == cleared), None)


@dataclass(frozen=True, slots=True)
class SummaryTask:
    """All that is needed to write one summary."""

    api: Api
    policy: Policy
    tokens: int
    """The summary's target length."""
    previous: str | None
    """The text of the earlier summary that this one extends."""
    messages: Sequence[tuple[MessageMeta, Encoded]]
    focus: str | None
    anchor: Anchor
    cleared: Cleared
    pending_cut: int | None
    """The id of the manual cut that waits for it."""
    owner: int | None
    """The id of the newest manual cut that it is written for or builds on."""

    def summary(self, text: str) -> Summary:
        """Wrap the summarizer's text as a `Summary` that is not stored yet."""
        return Summary(0, self.anchor, self.cleared, self.owner, text, estimate(text))


def summary_task(plan: Plan, api: Api) -> SummaryTask:
    """Describe the summary that a plan lacks. Its input is the previous one and the messages hidden since."""
    given, cut = plan.input, plan.pending_cut
    history, cleared = given.history, cleared_by(given.cuts, given.history)
    stop = boundary_after(given, cut.anchor) if cut else plan.wanted
    previous = deepest_summary(given, stop - 1)
    start = previous.anchor.position + 1 if previous else 0
    covered = boundary_after(given, previous.anchor) if previous else Position(0)
    # A turn's lead is sent while the boundary lies inside that turn, and is summarized only after that.
    was_sent, is_sent = _lead_around(given, covered), _lead_around(given, stop)
    ranges = [
        (was_sent.start, was_sent.stop) if was_sent != is_sent else (0, 0),
        # On either side of the turns that were cleared.
        (start, min(history.turn_start(cleared.turns.start), stop)),
        (max(start, history.turn_start(cleared.turns.stop)), stop),
    ]
    messages = [
        (meta, given.redacted(body) if given.redacted else body)
        for span in ranges
        for meta, body in zip(*history.read(*span), strict=True)
        if meta.position not in is_sent and not cleared.covers(meta)
    ]
    return SummaryTask(
        api=api,
        policy=given.policy,
        tokens=plan.budget.summary if plan.budget else given.policy.summary_tokens,
        previous=previous.text if previous else None,
        messages=messages,
        focus=cut.focus if cut else None,
        anchor=history[stop - 1].anchor,
        cleared=cleared,
        pending_cut=cut.id if cut else None,
        owner=cut.id if cut else previous.compaction_id if previous else None,
    )


def _lead_around(given: PlanInput, boundary: Position) -> range:
    """Return the positions of the lead of the turn that a boundary lies inside, if it does."""
    turn = given.turn_at(boundary)
    start = given.history.turn_start(turn)
    return range(start, lead_end(given.history, turn)) if boundary > start else range(0)
