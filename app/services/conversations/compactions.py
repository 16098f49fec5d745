"""Manual cuts, their undo, and corrections to a summary."""

import dataclasses
import time

from app import metrics
from app.core.cuts import ManualCut
from app.core.planning import manual_cuts, planner
from app.core.planning.manual_cuts import Ask
from app.core.planning.plan import Plan
from app.core.planning.summaries import summaries_before
from app.core.redaction import Redactor
from app.errors import Conflict, Invalid
from app.services.access import ConversationRef, Requester
from app.services.conversations import boundary
from app.services.pages import Page, moment
from app.services.runtime import Runtime
from app.store import cuts, jobs, summaries
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.views import context as views


async def preview(runtime: Runtime, ref: ConversationRef, ask: Ask) -> views.Compaction:
    """Return what a manual cut would hide, without making it."""

    def read(connection: Connection) -> views.Compaction:
        plan = _plan(connection, runtime, ref.find(connection))
        cut = manual_cuts.propose(plan, ask, time.time())
        return dataclasses.replace(_view(cut, None, False), id=None, status=None, notes=_notes(plan, cut))

    return await runtime.transactions.read(read)


def _notes(before: Plan, cut: ManualCut) -> list[str]:
    """Return sentences on what else a *Clear context* cut would remove or keep, besides its own turns."""
    if not cut.clears:
        return []
    after = planner.plan(dataclasses.replace(before.input, cuts=[*before.input.cuts, cut]))
    summarized = len(boundary.summarized_turns(before))
    digested = len({it.turn for it in before.digest.entries} - {it.turn for it in after.digest.entries})
    summary = (
        f"The summary of {boundary.counted(summarized, 'earlier turn')}" if summarized else "The summary"
    )
    partly_sent = len({before.input.history[at].turn for at in after.kept_as} - {after.first_sent_turn})
    rest = f", so part of {boundary.counted(partly_sent, 'turn')} is still sent" if partly_sent else ""
    notes = {
        f"{summary} goes too.": before.summary and not after.summary,
        f"What the digest holds of {boundary.counted(digested, 'turn')} goes too.": digested,
        "The previous reply goes too.": boundary.keeps_previous_reply(before)
        > boundary.keeps_previous_reply(after),
        f"Pins, standing context and working state stay{rest}.": after.kept_as or after.input.pinned,
    }
    return [note for note, applies in notes.items() if applies]


async def compact(
    runtime: Runtime,
    ref: ConversationRef,
    ask: Ask,
    wait: bool,
    requester: Requester,
) -> views.Compaction:
    """Make a manual cut, after waiting for any summary that is already being written.

    With `wait`, this also waits for the cut's own summary.
    """

    def cut(connection: Connection) -> tuple[int, views.Compaction | None]:
        conversation = ref.lock(connection)
        pk, plan = conversation.pk, _plan(connection, runtime, conversation)
        if plan.pending_cut or plan.input.summarizing:
            return pk, None
        focus = ask.focus and Redactor(conversation.redactions).text(ask.focus)
        proposed = manual_cuts.propose(plan, ask._replace(focus=focus), time.time())
        if proposed.status == "summarizing":
            runtime.key_limits.check(ref.caller, plan.input.policy.summarizer_model or "")
        made = cuts.add(connection, pk, proposed)
        runtime.summaries.start_due(connection, pk, requester)
        return pk, _view(made, None, True)

    deadline = time.monotonic() + runtime.settings.compact_wait
    while True:
        pk, compaction = await runtime.transactions.write(cut)
        if compaction:
            break
        if not await runtime.summaries.wait(pk, deadline):
            raise Conflict("A summary is still being written. Try again shortly.", code="summary_in_progress")
    metrics.cuts.labels("manual").inc()
    while wait and compaction.status == "summarizing":
        await runtime.summaries.wait(pk, float("inf"))
        compaction = {row.id: row for row in await _read_compactions(runtime, ref)}[compaction.id]
    return compaction


async def undo(
    runtime: Runtime, ref: ConversationRef, compaction_id: str | None, requester: Requester
) -> views.Compaction:
    """Undo the newest manual cut, and delete the summaries that were written for it or built on it."""

    def withdraw(connection: Connection) -> ManualCut:
        conversation = ref.lock(connection)
        pk, cut = conversation.pk, manual_cuts.undoable(_plan(connection, runtime, conversation))
        if not cut:
            raise Conflict(
                "No manual cut hides anything that an undo would bring back.", code="nothing_to_undo"
            )
        if compaction_id not in (None, str(cut.id)):
            problem = f"Only the newest manual cut that stands can be undone, which is {cut.id}."
            raise Conflict(problem, param="compaction_id", code="nothing_to_undo")
        cuts.set_status(connection, cut.id, "undone")
        summaries.remove_for_cut(connection, pk, cut.id)
        jobs.remove(connection, pk)
        runtime.summaries.start_due(connection, pk, requester)
        return cut

    cut = await runtime.transactions.write(withdraw)
    return _view(dataclasses.replace(cut, status="undone"), None, False)


async def correct_summary(
    runtime: Runtime, ref: ConversationRef, text: str, replaces: str | None, requester: Requester
) -> views.Boundary:
    """Replace the text of the summary in force. If `replaces` is given, it must equal the current text."""

    def correct(connection: Connection) -> views.Boundary:
        conversation = ref.lock(connection)
        pk, plan = conversation.pk, _plan(connection, runtime, conversation)
        summary = plan.summary
        if summary and replaces not in (None, summary.text):
            raise Conflict(
                "The summary has changed since it was read.", param="replaces", code="summary_changed"
            )
        if summary:
            summaries.correct(connection, summary.id, Redactor(conversation.redactions).text(text))
            # Summaries that reach further, whether written in advance or still in progress, were built on the
            # uncorrected text, so they are discarded.
            for later in list(summaries_before(plan.input, len(plan.input.history))):
                if later.anchor.position > summary.anchor.position and later.cleared == summary.cleared:
                    summaries.remove(connection, later.id)
            jobs.remove(connection, pk)
        plan = _plan(connection, runtime, conversation)
        if summary and not plan.summary:
            raise Invalid("text", "is too long for the model's window")
        if not summary or not (described := boundary.describe(plan, None)):
            raise Conflict("No summary is being sent for this conversation.", code="no_summary")
        runtime.summaries.start_due(connection, pk, requester)
        return described

    return await runtime.transactions.write(correct)


def all_of(connection: Connection, pk: int, plan: Plan) -> list[views.Compaction]:
    """List a conversation's manual cuts, newest first."""
    undoable = manual_cuts.undoable(plan)

    def view(cut: ManualCut) -> views.Compaction:
        can_undo = bool(undoable and undoable.id == cut.id)
        erases = can_undo and summaries.may_be_corrected(connection, pk, cut.id)
        return _view(cut, summaries.text_for_cut(connection, pk, cut), can_undo, erases)

    return [view(cut) for cut in reversed(cuts.of(connection, pk, in_force=False))]


async def page_of(runtime: Runtime, ref: ConversationRef, page: Page) -> views.CompactionList:
    before = page.number()
    rows = [
        row for row in await _read_compactions(runtime, ref) if before is None or int(row.id or 0) < before
    ]
    return views.CompactionList(*page.cut(rows, lambda row: row.id))


async def _read_compactions(runtime: Runtime, ref: ConversationRef) -> list[views.Compaction]:
    def read(connection: Connection) -> list[views.Compaction]:
        conversation = ref.find(connection)
        return all_of(connection, conversation.pk, _plan(connection, runtime, conversation))

    return await runtime.transactions.read(read)


def _plan(connection: Connection, runtime: Runtime, conversation: ConversationRecord) -> Plan:
    return planner.plan(runtime.snapshots.between_requests(connection, conversation).input)


def _view(
    cut: ManualCut, summary: str | None, undoable: bool, erases_correction: bool = False
) -> views.Compaction:
    failed = cut.status == "failed"
    return views.Compaction(
        id=str(cut.id),
        action="compact" if cut.strategy == "summarize" else "clear",
        hidden_turns=0 if failed else cut.hidden_turns,
        newly_hidden_turns=0 if failed else cut.newly_hidden_turns,
        hidden_steps=0 if failed else cut.hidden_steps,
        status=cut.status,
        summary=summary,
        focus=cut.focus,
        error=cut.error,
        undoable=undoable,
        undo_erases_correction=erases_correction,
        notes=[],
        created_at=moment(cut.created_at),
    )
