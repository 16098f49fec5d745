"""Running summaries in the background. A lease in the database says which replica is writing each."""

import asyncio
import contextlib
import time

from app.core import usage
from app.core.history import History
from app.core.tokens import Measured
from app.errors import DatabaseUnavailable
from app.logs import log
from app.services import branches
from app.services.background import Background
from app.services.summaries import jobs
from app.services.summaries.jobs import Claim, Failure
from app.services.summaries.summarizer import Summarizer
from app.services.windows import Windows
from app.settings import Settings
from app.store import conversations
from app.store import jobs as stored_jobs
from app.store.database import Connection, Database, T, Work
from app.store.jobs import Job
from app.upstream.client import Headers

_POLL_SECONDS = 0.05
# Renewing is also how a writer learns that its summary was cancelled.
_RENEWAL_SECONDS = 0.5
# Whoever failed a job holds the caller's credential, so it gets the first chance to try again.
_GRACE_SECONDS = 1


class SummaryWorker:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        windows: Windows,
        summarizer: Summarizer,
        background: Background,
    ) -> None:
        self._settings = settings
        self._database = database
        self._windows = windows
        self._summarizer = summarizer
        self._background = background

    def claim_due(
        self, connection: Connection, pk: int, credential: Headers, history: History | None = None
    ) -> Claim | None:
        """Claim what the main branch needs next. It is for work that `write` runs."""
        conversation = conversations.lock(connection, pk)
        if not conversation:
            return None
        plan = branches.standing(connection, self._windows, conversation, history, ahead=True).plan
        return jobs.claim(connection, self._settings, conversation, plan, bool(credential))

    async def write(
        self, work: Work[tuple[T, Claim | None]], credential: Headers, *, brief: bool = False
    ) -> T:
        """Run a write that may claim a summary, and start that summary, even if the caller leaves."""

        async def commit_and_start() -> T:
            result, claim = await self._database.write(work, brief=brief)
            if claim:
                self._background.start(self._work(claim, credential))
            return result

        return await asyncio.shield(commit_and_start())

    async def catch_up(self, pk: int, credential: Headers) -> None:
        await self.write(lambda connection: (None, self.claim_due(connection, pk, credential)), credential)

    async def take_over(self) -> None:
        """Start the summaries whose writers have died."""
        moment = time.time() - _GRACE_SECONDS
        for pk in await self._database.read(lambda connection: stored_jobs.overdue(connection, moment, 20)):
            await self.catch_up(pk, [])

    async def wait(self, pk: int, deadline: float) -> bool:
        """Wait for the summary that is being written, on any replica. False if none ended in time."""

        def lease(connection: Connection) -> str | None:
            job = stored_jobs.of(connection, pk)
            return job.lease if job and job.running else None

        awaited = await self._database.read(lease, brief=True)
        while time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            if await self._database.read(lease, brief=True) != awaited or not awaited:
                return True
        return False

    async def _work(self, claim: Claim, credential: Headers) -> None:
        pk, used = claim.job.conversation, list[Measured]()
        result = await self._write_under_lease(claim, credential, used)
        if isinstance(result, Failure):
            log.warning("summary failed", extra={"fields": {"failures": claim.job.failures + 1}})

        def settle(connection: Connection) -> tuple[Job | None, Claim | None]:
            if not (conversation := conversations.lock(connection, pk)):
                return None, None
            conversations.change(connection, pk, totals=usage.added(conversation.totals, summarizer=used))
            retry = jobs.settle(connection, self._settings, claim, result) if result else None
            return retry, self.claim_due(connection, pk, credential)

        if retry := await self.write(settle, credential):
            await asyncio.sleep(retry.due_at - time.time() + _POLL_SECONDS)
            await self.catch_up(pk, credential)

    async def _write_under_lease(
        self, claim: Claim, credential: Headers, used: list[Measured]
    ) -> str | Failure | None:
        """None if the lease was lost: the summary was cancelled, or another replica took it over."""
        lease = self._settings.summary_lease
        writing = asyncio.create_task(self._summarizer.write(claim.assignment, credential, used))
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
            return Failure("Cutline failed while writing the summary. Its log has the details.")
        finally:
            writing.cancel()

    async def _renew(self, job: Job, until: float) -> bool:
        with contextlib.suppress(DatabaseUnavailable):
            return await self._database.write(lambda connection: stored_jobs.renew(connection, job, until))
        return True
