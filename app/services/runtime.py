"""What one process shares between its requests. None of it is needed to carry a conversation on."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from cachetools import TTLCache

from app.logs import log
from app.services import drafts
from app.services.access import Keys
from app.services.background import Background, report
from app.services.policies import Policies
from app.services.snapshots import Snapshots
from app.services.summaries.summarizer import Summarizer
from app.services.summaries.worker import SummaryWorker
from app.services.transactions import UnitOfWork
from app.services.windows import Windows
from app.settings import Settings
from app.store import conversations
from app.store.db.opening import connect, ping
from app.upstream.client import Upstreams

_RETENTION_BATCH = 20
_SWEEP_SECONDS = 600
_QUIRK_SECONDS = 3600


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.transactions = transactions = UnitOfWork(connect(settings))
        self.upstreams = Upstreams(settings)
        self._background = background = Background()
        self.keys = Keys(transactions, settings.admin_key)
        self.windows = Windows(transactions, self.upstreams, background)
        self.policies = Policies(settings.policy.layer())
        self.snapshots = Snapshots(self.windows, self.policies)
        self.summarizer = Summarizer(self.upstreams, self.windows, settings.summary_timeout)
        self.summaries = SummaryWorker(settings, transactions, self.snapshots, self.summarizer, background)
        self.in_flight: dict[int, str] = {}
        # The models that have refused a change of Cutline's own, which it then stops making.
        self.refusing_usage: TTLCache[str, bool] = TTLCache(1024, _QUIRK_SECONDS)
        self.demanding_thinking: TTLCache[str, bool] = TTLCache(1024, _QUIRK_SECONDS)

    def start(self) -> None:
        self._background.start(_every(min(self.settings.summary_lease / 2, 2), self.summaries.take_over))
        self._background.start(_every(_SWEEP_SECONDS, lambda: drafts.remove_abandoned(self.transactions)))
        if days := self.settings.retention_days:
            seconds = days * 24 * 3600
            self._background.start(
                _every(min(max(seconds / 10, 0.2), _SWEEP_SECONDS), lambda: self._expire(seconds))
            )

    async def check_database(self) -> None:
        """Raise DatabaseUnavailable unless it answers."""
        await self.transactions.read(ping)

    async def close(self) -> None:
        await self._background.close()
        await self.upstreams.close()
        await self.transactions.close()

    async def _expire(self, idle_seconds: float) -> None:
        since = time.time() - idle_seconds
        while count := await self.transactions.write(
            lambda connection: conversations.remove_idle(connection, since, _RETENTION_BATCH)
        ):
            log.info("idle conversations deleted", extra={"fields": {"count": count}})


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception as error:
            report(error)
        await asyncio.sleep(seconds)
