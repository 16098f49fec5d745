"""Claiming the summary that is due, and storing its result. The caller must have locked the conversation."""

import dataclasses
import time
import uuid
from dataclasses import dataclass

from app.core.planning.plan import Plan
from app.core.planning.summaries import SummaryTask, summary_task
from app.services.access import Requester
from app.settings import Settings
from app.store import cuts, jobs, summaries
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.jobs import Job

_LONGEST_PAUSE = 300


@dataclass(frozen=True, slots=True)
class Claim:
    """A summary to write, and the lease under which to write it."""

    job: Job
    task: SummaryTask


@dataclass(frozen=True, slots=True)
class SummaryFailure:
    reason: str
    needs_credential: bool = False


def claim(
    connection: Connection,
    settings: Settings,
    conversation: ConversationRecord,
    plan: Plan,
    requester: Requester,
) -> Claim | None:
    """Take the lease on the summary that the plan needs.

    Returns None if no summary is needed, one is already being written, or a failed job is still backing off.
    """
    last, now = jobs.of(connection, conversation.pk), time.time()
    if last and last.running:
        return None
    # No job is running, so a cut on another branch would wait for its summary for ever. It is marked failed.
    for cut in cuts.of(connection, conversation.pk, in_force=True) if conversation.marked else ():
        if cut.status == "summarizing" and not any(cut.id == held.id for held in plan.input.cuts):
            cuts.set_status(connection, cut.id, "failed", "The conversation left this cut's branch.")
    if not plan.pending_cut:
        if not plan.lacks_summary or not plan.input.policy.summarizer_model:
            if last:
                jobs.remove(connection, conversation.pk)
            return None
        if last and last.due_at > now and not (last.needs_credential and requester.credential):
            return None
    task = summary_task(plan, conversation.api)
    job = Job(
        conversation=conversation.pk,
        lease=uuid.uuid4().hex,
        turn=task.anchor.turn,
        failures=last.failures if last else 0,
        error=last.error if last else None,
        needs_credential=False,
        due_at=now + settings.summary_lease,
        position=task.anchor.position,
        key_id=requester.limited_key_id,
    )
    jobs.put(connection, job)
    return Claim(job, task)


def settle(
    connection: Connection, settings: Settings, claimed: Claim, result: str | SummaryFailure
) -> Job | None:
    """Store a summary or its failure, unless the lease has been lost.

    Returns the job if it failed and should be retried without waiting for another request.
    """
    conversation, task = claimed.job.conversation, claimed.task
    current = jobs.of(connection, conversation)
    if not current or current.lease != claimed.job.lease:
        return None
    jobs.remove(connection, conversation)
    cut = next(
        (cut for cut in cuts.of(connection, conversation, in_force=True) if cut.id == task.pending_cut), None
    )
    if isinstance(result, str):
        summaries.add(connection, conversation, task.summary(result))
        if cut:
            cuts.set_status(connection, cut.id, "done")
        return None
    if cut:
        cuts.set_status(connection, cut.id, "failed", result.reason)
        return None
    pause = min(
        settings.summary_retry * 2 ** min(current.failures, 20), max(_LONGEST_PAUSE, settings.summary_retry)
    )
    failed = dataclasses.replace(
        current,
        lease=None,
        failures=current.failures + 1,
        error=result.reason,
        needs_credential=result.needs_credential,
        due_at=time.time() + pause,
    )
    jobs.put(connection, failed)
    return failed if failed.retried_unprompted else None
