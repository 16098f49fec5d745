"""Claiming the summary that is due, and storing what came of it. The caller has locked the conversation."""

import dataclasses
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from app.core.cuts import Summary, cleared_turns
from app.core.history import Anchor, Entry
from app.core.plans import Plan
from app.core.policy import Policy
from app.core.tokens import estimate
from app.jsontext import Encoded
from app.settings import Settings
from app.store import jobs, marks
from app.store.conversations import ConversationRecord
from app.store.database import Connection
from app.store.jobs import Job
from app.views import Api

_LONGEST_PAUSE = 300


@dataclass(frozen=True, slots=True)
class Assignment:
    """All that is needed to write one summary."""

    api: Api
    policy: Policy
    tokens: int
    previous: str | None
    messages: Sequence[tuple[Entry, Encoded]]
    focus: str | None
    anchor: Anchor
    cleared: range
    pending_cut: int | None
    """The manual cut that waits for it."""
    owner: int | None
    """The newest manual cut that it is written for or builds on."""

    def summary(self, text: str) -> Summary:
        return Summary(0, self.anchor, self.cleared, self.owner, text, estimate(text))


@dataclass(frozen=True, slots=True)
class Claim:
    job: Job
    assignment: Assignment


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str
    needs_credential: bool = False


def assignment_for(plan: Plan, api: Api) -> Assignment:
    situation, cut = plan.situation, plan.pending_cut
    history, cleared = situation.history, cleared_turns(situation.cuts)
    through = cut.anchor.turn if cut else plan.wanted
    previous = situation.summary_within(through - 1, cleared)
    start, stop = previous.anchor.position + 1 if previous else 0, history.turn_start(through + 1)
    # The messages on either side of the turns that were cleared.
    ranges = [
        (start, min(history.turn_start(cleared.start), stop)),
        (max(start, history.turn_start(cleared.stop)), stop),
    ]
    return Assignment(
        api=api,
        policy=situation.policy,
        tokens=plan.summary_tokens,
        previous=previous.text if previous else None,
        messages=[message for span in ranges for message in zip(*history.read(*span), strict=True)],
        focus=cut.focus if cut else None,
        anchor=history.turn_end(through).anchor,
        cleared=cleared,
        pending_cut=cut.id if cut else None,
        owner=cut.id if cut else previous.compaction_id if previous else None,
    )


def claim(
    connection: Connection,
    settings: Settings,
    conversation: ConversationRecord,
    plan: Plan,
    has_credential: bool,
) -> Claim | None:
    """Take the lease on the summary that the plan lacks, unless it is being written or is backing off."""
    last, now = jobs.of(connection, conversation.pk), time.time()
    if last and last.running:
        return None
    # With no job running, a cut that still waits for its summary on another branch would wait for ever.
    for cut in marks.cuts(connection, conversation.pk, standing=True) if conversation.marked else ():
        if cut.status == "summarizing" and not any(cut.id == held.id for held in plan.situation.cuts):
            marks.set_status(connection, cut.id, "failed", "The conversation left this cut's branch.")
    if not plan.pending_cut:
        if not plan.lacks_summary or not plan.situation.policy.summarizer_model:
            if last:
                jobs.remove(connection, conversation.pk)
            return None
        if last and last.due_at > now and not (last.needs_credential and has_credential):
            return None
    assignment = assignment_for(plan, conversation.api)
    job = Job(
        conversation=conversation.pk,
        lease=uuid.uuid4().hex,
        turn=assignment.anchor.turn,
        failures=last.failures if last else 0,
        error=last.error if last else None,
        needs_credential=False,
        due_at=now + settings.summary_lease,
    )
    jobs.put(connection, job)
    return Claim(job, assignment)


def settle(connection: Connection, settings: Settings, held: Claim, result: str | Failure) -> Job | None:
    """Store the result if the lease still stands. Gives the job if it is to be tried again."""
    conversation, assignment = held.job.conversation, held.assignment
    current = jobs.of(connection, conversation)
    if not current or current.lease != held.job.lease:
        return None
    jobs.remove(connection, conversation)
    cuts = marks.cuts(connection, conversation, standing=True)
    cut = next((cut for cut in cuts if cut.id == assignment.pending_cut), None)
    if isinstance(result, str):
        summary = assignment.summary(result)
        # The cut's anchor moves if the client rewords that turn meanwhile.
        marks.add_summary(
            connection, conversation, dataclasses.replace(summary, anchor=(cut or summary).anchor)
        )
        if cut:
            marks.set_status(connection, cut.id, "done")
        return None
    if cut:
        marks.set_status(connection, cut.id, "failed", result.reason)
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
