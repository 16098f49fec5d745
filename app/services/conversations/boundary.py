"""Saying where the cut fell."""

from typing import Literal

from app.core.cuts import ManualCut
from app.core.planning.digest.entries import Rank
from app.core.planning.manual_cuts import undoable
from app.core.planning.plan import Plan
from app.views.context import Boundary, SummaryStatus


def describe(plan: Plan, summary_error: str | None) -> Boundary | None:
    """Describe the boundary. `summary_error` is why the latest attempt at a summary failed, if it did."""
    status = _summary_status(plan, summary_error)
    shortened = count_shortened(plan)
    if not (plan.hidden_turns or plan.hidden_steps or shortened or plan.pending_cut or status == "failed"):
        return None
    history = plan.input.history
    first_sent = plan.boundary
    cut = undoable(plan)
    return Boundary(
        first_sent_message_id=history[first_sent].id if first_sent < len(history) else None,
        first_sent_position=first_sent,
        first_sent_turn=plan.first_sent_turn,
        kept_turns=list(plan.kept),
        hidden_turns=plan.hidden_turns,
        hidden_steps=plan.hidden_steps,
        standing_messages=len(plan.kept_as),
        previous_reply_kept=_keeps_previous_reply(plan),
        digest=next((section.text for section in plan.digest.sections), None),
        work_log=plan.digest.steps.text if plan.digest.steps else None,
        shortened_messages=shortened,
        strategy=plan.strategy,
        reason=_reason(plan),
        label=_label(plan, shortened, status),
        summary=plan.summary.text if plan.summary else None,
        summary_status=status,
        error=summary_error if status == "failed" else None,
        compaction_id=str(cut.id) if cut else None,
    )


def count_shortened(plan: Plan) -> int:
    end = plan.state.trim.shortened_before
    return sum(
        plan.form_of(meta, span) is not None
        for span in plan.spans
        if not span.piece and span.start < end
        for meta in plan.input.history.read(span.start, min(span.stop, end))[0]
    )


def _summary_status(plan: Plan, error: str | None) -> SummaryStatus:
    policy = plan.input.policy
    if plan.pending_cut:
        return "summarizing"
    if plan.lacks_summary and policy.summarizer_model and (error or plan.input.summarizing):
        return "failed" if error else "summarizing"
    if plan.summary:
        return "done"
    return "no_summarizer" if policy.strategy != policy.effective_strategy else "none"


def _reason(plan: Plan) -> Literal["turns", "tokens", "manual"]:
    if plan.pending_cut or any(_end_of(plan, cut) >= plan.wanted for cut in plan.input.cuts):
        return "manual"
    return "turns" if plan.by_turns and plan.by_turns == plan.wanted else "tokens"


def _end_of(plan: Plan, cut: ManualCut) -> int:
    return cut.anchor.position + 1 if cut.hidden_steps else plan.input.history.turn_start(cut.anchor.turn + 1)


def _keeps_previous_reply(plan: Plan) -> bool:
    return any("previous_reply" in kinds for kinds in plan.kept_as.values())


def _digest_sentence(plan: Plan) -> str | None:
    ranks = {entry.rank for entry in plan.digest.turns.entries} if plan.digest.turns else set()
    if ranks - {Rank.USER}:
        return "A digest of those turns is sent, with the user's words and the assistant's work."
    return "The user's words from those turns are sent in a digest." if ranks else None


def _label(plan: Plan, shortened: int, status: SummaryStatus) -> str:
    def hidden_in(turns: range) -> int:
        return len(turns) - sum(turn in turns for turn in plan.kept)

    summarized = 0
    if plan.summary:
        summarized = hidden_in(range(1, min(plan.summary.anchor.turn + 1, plan.first_sent_turn)))
        summarized -= hidden_in(plan.summary.cleared.turns)
    standing = sum([set(kinds) != {"previous_reply"} for kinds in plan.kept_as.values()])
    covers_steps = plan.summary and plan.summary.anchor.position + 1 == plan.boundary
    sentences = [
        _counted(summarized, "earlier turn", "summarized"),
        _counted(plan.hidden_turns - summarized, "earlier turn", "not sent to the model"),
        _counted(
            plan.hidden_steps, "earlier step", "summarized" if covers_steps else "not sent to the model"
        ),
        _digest_sentence(plan),
        "A log of those steps is sent." if plan.digest.steps else None,
        "The previous reply is still sent." if _keeps_previous_reply(plan) else None,
        _counted(standing, "earlier message", "still sent as standing context"),
        _counted(len(plan.kept), "opening or pinned turn", "still sent"),
        _counted(shortened, "message", "sent in shortened form"),
        _STATUS_SENTENCES.get(status),
    ]
    return " ".join(filter(None, sentences))


_STATUS_SENTENCES = {
    "summarizing": "A summary is being written.",
    "failed": "The latest summary failed.",
    "no_summarizer": "No summarizer model is set.",
}


def _counted(count: int, noun: str, predicate: str) -> str | None:
    if not count:
        return None
    return f"1 {noun} is {predicate}." if count == 1 else f"{count} {noun}s are {predicate}."
