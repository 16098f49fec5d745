"""Running summaries in the background. A lease in the database says which replica is writing each."""

import asyncio
import contextlib
import time
from functools import partial

from app import lanes, logs
from app.core import usage
from app.core.planning import planner
from app.core.planning.plan import Plan
from app.dialects.bills import Bill
from app.errors import DatabaseUnavailable
from app.lanes import Lane
from app.logs import log
from app.services.access import Caller, Requester
from app.services.background import Background, report
from app.services.key_limits import KeyLimits
from app.services.money.ledger import Ledger
from app.services.snapshots import Snapshots
from app.services.summaries import jobs
from app.services.summaries.jobs import Claim, SummaryFailure
from app.services.summaries.summarizer import Summarizer
from app.services.transactions import UnitOfWork, after_commit
from app.settings import Settings
from app.store import charges, conversations
from app.store import jobs as stored_jobs
from app.store.charges import Payer
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.jobs import Job
from app.upstream.client import Headers

_POLL_SECONDS = 0.05
# Renewing is also how a writer learns that its summary was cancelled.
_RENEWAL_SECONDS = 0.5
# Other replicas wait this long before taking over an overdue job. The process in which it failed holds the
# caller's credential, so that one gets the first chance to retry.
_GRACE_SECONDS = 1


class SummaryWorker:
    def __init__(
        self,
        settings: Settings,
        transactions: UnitOfWork,
        snapshots: Snapshots,
        summarizer: Summarizer,
        ledger: Ledger,
        limits: KeyLimits,
        background: Background,
    ) -> None:
        self._settings = settings
        self._transactions = transactions
        self._snapshots = snapshots
        self._summarizer = summarizer
        self._ledger = ledger
        self._limits = limits
        self._background = background

    async def start_if_due(self, pk: int, requester: Requester, lane: Lane) -> None:
        """Start the summary that is due. A failure is only logged, since the next request tries again."""

        def is_due(connection: Connection) -> bool:
            if not (conversation := conversations.by_pk(connection, pk)):
                return False
            snapshot = self._snapshots.between_requests(connection, conversation)
            if snapshot.job:
                return not snapshot.job.running
            if not snapshot.input.policy.summarizer_model:
                return False
            plan = planner.plan(snapshot.input, ahead=True)
            return bool(plan.pending_cut or plan.lacks_summary)

        try:
            # Most replies need none, and a read finds that out without holding up other writes.
            if await self._transactions.read(is_due, lane):
                await self._claim_and_start(pk, requester)
        except Exception as error:
            report(error)

    def start_due(self, connection: Connection, pk: int, requester: Requester) -> None:
        """Claim the summary that the main branch needs next, and start it once this write is durable."""
        if conversation := conversations.lock(connection, pk):
            snapshot = self._snapshots.between_requests(connection, conversation)
            self.start(connection, conversation, planner.plan(snapshot.input, ahead=True), requester)

    def start(
        self, connection: Connection, conversation: ConversationRecord, plan: Plan, requester: Requester
    ) -> bool:
        """Claim the summary that a plan needs, and start it once this write is durable.

        Returns whether a summary was claimed.
        """
        claim = jobs.claim(connection, self._settings, conversation, plan, requester)
        if claim:
            # The summary is charged to the key and run of the conversation's last request. If a key with
            # limits asked for it, that key pays instead.
            latest = charges.latest(connection, conversation.pk)
            key_id, scope = (
                requester.limited_key_id or latest.key_id,
                (conversation.workspace, conversation.agent),
            )
            payer = Payer(None, *scope, key_id, latest.run, conversation.project)
            holder = self._limits.holder(connection, requester.limited_key_id)
            work = partial(self._work, claim, requester, holder, payer, conversation.id)
            after_commit(connection, lambda: self._background.start(work()))
        return bool(claim)

    async def _claim_and_start(self, pk: int, requester: Requester) -> None:
        await self._transactions.write(
            lambda connection: self.start_due(connection, pk, requester), lanes.CHAT
        )

    async def take_over(self) -> None:
        """Start the overdue jobs: those whose lease has expired, and those whose retry is late."""
        moment = time.time() - _GRACE_SECONDS
        for pk in await self._transactions.read(
            partial(stored_jobs.overdue, moment=moment, limit=20), lanes.LOOP
        ):
            try:
                await self._transactions.write(partial(self._take_over, pk), lanes.CHAT)
            except Exception as error:
                # One conversation that cannot be planned must not keep the others' summaries waiting.
                report(error)

    def _take_over(self, pk: int, connection: Connection) -> None:
        if job := stored_jobs.of(connection, pk):
            self.start_due(connection, pk, Requester([], job.key_id))

    async def wait(self, pk: int, deadline: float) -> bool:
        """Wait for the summary that is being written, on any replica. Returns False at the deadline."""

        def lease(connection: Connection) -> str | None:
            job = stored_jobs.of(connection, pk)
            return job.lease if job and job.running else None

        awaited = await self._transactions.read(lease, lanes.LOOP)
        while time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            if await self._transactions.read(lease, lanes.LOOP) != awaited or not awaited:
                return True
        return False

    async def _work(
        self, claim: Claim, requester: Requester, holder: Caller, payer: Payer, conversation_id: str
    ) -> None:
        names = {"workspace": payer.workspace, "agent": payer.agent, "conversation": conversation_id}
        logs.begin(request_id=logs.noted().get("request_id"), key_id=payer.key_id or None, **names)
        logs.note(model=claim.task.policy.summarizer_model)
        pk, bills = claim.job.conversation, list[Bill]()
        try:
            result = await self._write_under_lease(claim, requester.credential, holder, bills)
        finally:
            await self._ledger.charge(payer, conversation_id, bills)
        used = [bill.reported for bill in bills]
        if isinstance(result, SummaryFailure):
            log.warning("summary failed", extra={"fields": {"failures": claim.job.failures + 1}})

        def settle(connection: Connection) -> Job | None:
            if not (conversation := conversations.lock(connection, pk)):
                return None
            conversations.change(connection, pk, totals=usage.added(conversation.totals, summarizer=used))
            retry = jobs.settle(connection, self._settings, claim, result) if result else None
            self.start_due(connection, pk, requester)
            return retry

        if retry := await self._transactions.persist(settle, lanes.CHAT):
            await asyncio.sleep(retry.due_at - time.time() + _POLL_SECONDS)
            await self._claim_and_start(pk, requester)

    async def _write_under_lease(
        self, claim: Claim, credential: Headers, holder: Caller, bills: list[Bill]
    ) -> str | SummaryFailure | None:
        """Write the summary while renewing its lease. Returns None if the job is cancelled or taken over."""
        lease = self._settings.summary_lease
        writing = asyncio.create_task(self._summarizer.write(claim.task, credential, holder, bills))
        try:
            while not (await asyncio.wait([writing], timeout=min(lease / 4, _RENEWAL_SECONDS)))[0]:
                if not await self._renew(claim.job, time.time() + lease):
                    return None
            return writing.result()
        except asyncio.CancelledError:
            # At shutdown, this lets another replica take over without waiting for the lease to run out.
            writing.cancel()
            await self._renew(claim.job, 0)
            raise
        except DatabaseUnavailable:
            raise
        except Exception:
            log.exception("summary crashed")
            return SummaryFailure("Cutline failed while writing the summary. Its log has the details.")
        finally:
            writing.cancel()

    async def _renew(self, job: Job, until: float) -> bool:
        """Extend the lease, and return whether it is still held. During an outage it is assumed to be."""
        with contextlib.suppress(DatabaseUnavailable):
            return await self._transactions.write(
                lambda connection: stored_jobs.renew(connection, job, until), lanes.LOOP
            )
        return True
