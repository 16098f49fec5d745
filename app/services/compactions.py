"""Manual cuts, their undo, and corrections to a summary."""

import dataclasses
import time

from app import metrics, views
from app.core import boundary, planner
from app.core.cuts import ManualCut
from app.core.plans import Plan
from app.errors import Conflict, Invalid
from app.services import branches
from app.services.access import ConversationRef
from app.services.pages import Page, moment
from app.services.runtime import Runtime
from app.services.summaries.jobs import Claim
from app.store import jobs, marks
from app.store.database import Connection
from app.upstream.client import Headers


async def preview(
    runtime: Runtime, ref: ConversationRef, keep_turns: int, focus: str | None
) -> views.Compaction:
    def read(connection: Connection) -> views.Compaction:
        plan = branches.standing(connection, runtime.windows, ref.find(connection)).plan
        return dataclasses.replace(
            _view(_propose(plan, keep_turns, focus), None, False), id=None, status=None
        )

    return await runtime.database.read(read)


async def compact(
    runtime: Runtime,
    ref: ConversationRef,
    keep_turns: int,
    focus: str | None,
    wait: bool,
    credential: Headers,
) -> views.Compaction:
    def cut(connection: Connection) -> tuple[tuple[int, views.Compaction | None], Claim | None]:
        conversation = ref.lock(connection)
        pk, plan = conversation.pk, branches.standing(connection, runtime.windows, conversation).plan
        if plan.pending_cut or plan.situation.summarizing:
            return (pk, None), None
        made = marks.add_cut(connection, pk, _propose(plan, keep_turns, focus))
        return (pk, _view(made, None, True)), runtime.summaries.claim_due(connection, pk, credential)

    deadline = time.monotonic() + runtime.settings.compact_wait
    while True:
        pk, compaction = await runtime.summaries.write(cut, credential)
        if compaction:
            break
        if not await runtime.summaries.wait(pk, deadline):
            raise Conflict("A summary is still being written. Try again shortly.", code="summary_in_progress")
    metrics.cuts.labels("manual").inc()
    while wait and compaction.status == "summarizing":
        await runtime.summaries.wait(pk, float("inf"))
        listed = await runtime.database.read(lambda connection: _listed(connection, runtime, ref))
        compaction = {row.id: row for row in listed}[compaction.id]
    return compaction


def _propose(plan: Plan, keep_turns: int, focus: str | None) -> ManualCut:
    situation = plan.situation
    history, policy = situation.history, situation.policy
    summarizes = policy.effective_strategy == "summarize"
    if focus and not summarizes:
        raise Invalid(
            "focus", "needs a summary, which takes the `summarize` strategy and a `summarizer_model`"
        )
    through = min(history.last.turn - keep_turns, situation.current - 1)
    cut = ManualCut(
        id=0,
        anchor=history.turn_end(max(through, 0)).anchor,
        strategy=policy.effective_strategy,
        opening=policy.opening,
        status="summarizing" if summarizes else "done",
        hidden_turns=0,
        newly_hidden_turns=0,
        focus=focus,
        error=None,
        created_at=time.time(),
    )
    # Turns that wait for a summary which nobody is writing are still sent, so a cut can take them.
    settled = situation.summarizing or plan.pending_cut
    last_hidden, before = (
        (plan.wanted, plan.eventually_hidden) if settled else (plan.boundary, plan.hidden_turns)
    )
    hidden = 0
    if through > last_hidden:
        hidden = planner.plan(dataclasses.replace(situation, cuts=[*situation.cuts, cut])).eventually_hidden
    if hidden <= before:
        raise Conflict("That would hide no turn that is not hidden already.", code="nothing_to_compact")
    return dataclasses.replace(cut, hidden_turns=hidden, newly_hidden_turns=hidden - before)


async def undo(
    runtime: Runtime, ref: ConversationRef, compaction_id: str | None, credential: Headers
) -> views.Compaction:
    def withdraw(connection: Connection) -> tuple[ManualCut, Claim | None]:
        conversation = ref.lock(connection)
        pk = conversation.pk
        cut = planner.undoable(branches.standing(connection, runtime.windows, conversation).plan)
        if not cut:
            raise Conflict(
                "No manual cut hides anything that an undo would bring back.", code="nothing_to_undo"
            )
        if compaction_id not in (None, str(cut.id)):
            problem = f"Only the newest manual cut that stands can be undone, which is {cut.id}."
            raise Conflict(problem, param="compaction_id", code="nothing_to_undo")
        marks.set_status(connection, cut.id, "undone")
        marks.remove_summaries_of(connection, pk, cut.id)
        jobs.remove(connection, pk)
        return cut, runtime.summaries.claim_due(connection, pk, credential)

    cut = await runtime.summaries.write(withdraw, credential)
    return _view(dataclasses.replace(cut, status="undone"), None, False)


async def correct_summary(
    runtime: Runtime, ref: ConversationRef, text: str, credential: Headers
) -> views.Boundary:
    def correct(connection: Connection) -> tuple[views.Boundary, Claim | None]:
        conversation = ref.lock(connection)
        pk, standing = conversation.pk, branches.standing(connection, runtime.windows, conversation)
        summary = standing.plan.summary
        if summary:
            marks.correct_summary(connection, summary.id, text)
            # Deeper summaries, written ahead or under way, were built on the text that was wrong.
            for later in list(standing.branch.summaries(conversation.turns)):
                if later.anchor.turn > summary.anchor.turn and later.cleared == summary.cleared:
                    marks.remove_summary(connection, later.id)
            jobs.remove(connection, pk)
        plan = branches.standing(connection, runtime.windows, conversation).plan
        if summary and not plan.summary:
            raise Invalid("text", "is too long for the model's window")
        if not summary or not (described := boundary.describe(plan, None)):
            raise Conflict("No summary is being sent for this conversation.", code="no_summary")
        return described, runtime.summaries.claim_due(connection, pk, credential)

    return await runtime.summaries.write(correct, credential)


def all_of(connection: Connection, standing: branches.Standing) -> list[views.Compaction]:
    """Newest first."""
    pk, undoable = standing.conversation.pk, planner.undoable(standing.plan)
    return [
        _view(cut, marks.summary_text_of(connection, pk, cut), bool(undoable and undoable.id == cut.id))
        for cut in reversed(marks.cuts(connection, pk, standing=False))
    ]


def page_of(
    connection: Connection, runtime: Runtime, ref: ConversationRef, page: Page
) -> views.CompactionList:
    before = page.number()
    rows = [row for row in _listed(connection, runtime, ref) if before is None or int(row.id or 0) < before]
    return views.CompactionList(*page.cut(rows, lambda row: row.id))


def _listed(connection: Connection, runtime: Runtime, ref: ConversationRef) -> list[views.Compaction]:
    return all_of(connection, branches.standing(connection, runtime.windows, ref.find(connection)))


def _view(cut: ManualCut, summary: str | None, undoable: bool) -> views.Compaction:
    failed = cut.status == "failed"
    return views.Compaction(
        id=str(cut.id),
        action="compact" if cut.strategy == "summarize" else "clear",
        hidden_turns=0 if failed else cut.hidden_turns,
        newly_hidden_turns=0 if failed else cut.newly_hidden_turns,
        status=cut.status,
        summary=summary,
        focus=cut.focus,
        error=cut.error,
        undoable=undoable,
        created_at=moment(cut.created_at),
    )
