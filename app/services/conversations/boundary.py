"""Describing where a plan's cut falls, as fields and as the label that the console shows."""

from typing import Literal

from app.core.cuts import ManualCut
from app.core.history import steps
from app.core.history.branch import History
from app.core.planning.coverage import Coverage
from app.core.planning.digest.entries import Rank
from app.core.planning.manual_cuts import undoable
from app.core.planning.plan import Plan
from app.views.context import Boundary, KeptMessage, SummaryStatus


def describe(plan: Plan, summary_error: str | None) -> Boundary | None:
    """Describe the boundary, or return None if there is no cut, shortening or failed summary to show.

    `summary_error` is why the latest attempt at a summary failed, if it did.
    """
    status = _summary_status(plan, summary_error)
    shortened = len(Coverage(plan).shortened)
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
        kept_messages=[
            KeptMessage(at, history[at].turn, history[at].role, list(dict.fromkeys(kinds)))
            for at, kinds in sorted(plan.kept_as.items())
        ],
        previous_reply_kept=keeps_previous_reply(plan),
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
    """Return the position just after the last message that a manual cut hides."""
    return cut.anchor.position + 1 if cut.hidden_steps else plan.input.history.turn_start(cut.anchor.turn + 1)


def keeps_previous_reply(plan: Plan) -> bool:
    return any("previous_reply" in kinds for kinds in plan.kept_as.values())


def _digest_sentence(plan: Plan) -> str | None:
    """Describe what the digest holds of the hidden turns, which may be only a small part of them."""
    entries = plan.digest.turns.entries if plan.digest.turns else []
    turns = len({entry.turn for entry in entries if entry.rank == Rank.USER})
    closing = sum([entry.rank == Rank.CLOSING for entry in entries])
    held = [
        turns and f"the user's words from {counted(turns, 'turn')}",
        closing and f"{closing:,} closing {'reply' if closing == 1 else 'replies'}",
        any(entry.rank < Rank.CLOSING for entry in entries) and "a log of earlier work",
    ]
    *first, last = [each for each in held if isinstance(each, str)] or [""]
    return last and f"A digest holds {', '.join(first)}{' and ' if first else ''}{last}."


def summarized_turns(plan: Plan) -> set[int]:
    """Return the hidden turns that the summary stands for."""
    if not (summary := plan.summary):
        return set()
    covered = range(1, min(summary.anchor.turn + 1, plan.first_sent_turn))
    return set(covered).difference(plan.kept, summary.cleared.turns)


def _label(plan: Plan, shortened: int, status: SummaryStatus) -> str:
    history, first_sent, summarized = plan.input.history, plan.first_sent_turn, summarized_turns(plan)
    kept = [history[position] for position in plan.kept_as]
    # A turn or a step does not count as unsent if any of its messages is still sent.
    partly_sent = {meta.turn for meta in kept if meta.turn < first_sent} - summarized
    unsent = plan.hidden_turns - len(summarized) - len(partly_sent)
    lead_end = steps.lead_end(history, first_sent) if plan.hidden_steps else plan.boundary
    kept_steps = {_start_of_reply(history, meta.last_reply) for meta in kept if meta.position >= lead_end}
    covers_steps = plan.summary and plan.summary.anchor.position + 1 == plan.boundary
    kinds = [set(each) for each in plan.kept_as.values()]
    pins = [each for each in kinds if "pin" in each]
    others = [each for each in kinds if "pin" not in each and each - {"previous_reply", "working_state"}]
    sentences = [
        _count_sentence(len(summarized), "earlier turn", "summarized"),
        _count_sentence(unsent, "earlier turn", "not sent to the model"),
        _count_sentence(plan.hidden_steps, "earlier step", "summarized")
        if covers_steps
        else _count_sentence(plan.hidden_steps - len(kept_steps), "earlier step", "not sent to the model"),
        _digest_sentence(plan),
        "A work log of the hidden steps is sent." if plan.digest.steps else None,
        "The previous reply is still sent." if keeps_previous_reply(plan) else None,
        "The working state is still sent." if any("working_state" in each for each in kinds) else None,
        _count_sentence(len(others), "earlier message", "still sent as standing context"),
        _count_sentence(len(pins), "pinned message", "still sent"),
        _count_sentence(len(plan.kept), "opening or pinned turn", "still sent"),
        _count_sentence(shortened, "message", "sent in shortened form"),
        _STATUS_SENTENCES.get(status),
    ]
    return " ".join(filter(None, sentences))


def _start_of_reply(history: History, position: int) -> int:
    while history[position - 1].role == "assistant":
        position -= 1
    return position


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


_STATUS_SENTENCES = {
    "summarizing": "A summary is being written.",
    "failed": "The latest summary failed.",
    "no_summarizer": "No summarizer model is set.",
}


def _count_sentence(count: int, noun: str, predicate: str) -> str | None:
    if count <= 0:
        return None
    return f"{counted(count, noun)} {'is' if count == 1 else 'are'} {predicate}."
