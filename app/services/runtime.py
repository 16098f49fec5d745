"""The services and caches that one process shares between its requests.

None of this state is needed to continue a conversation, so any process can do that.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal

from app import lanes
from app.jsontext import Json
from app.logs import log
from app.services.access import Authenticator
from app.services.background import Background, report
from app.services.caches import Caches
from app.services.erasing import Eraser
from app.services.idempotency import KeptResponses
from app.services.indexing import Indexer
from app.services.key_limits import KeyLimits
from app.services.last_known import REFRESH_SECONDS, LastKnown
from app.services.memory import HeldBytes
from app.services.money.ledger import Ledger
from app.services.money.spending import Spending
from app.services.policies import Policies
from app.services.retention import Retention
from app.services.snapshots import Snapshots
from app.services.summaries.summarizer import Summarizer
from app.services.summaries.worker import SummaryWorker
from app.services.transactions import UnitOfWork
from app.services.windows import Windows
from app.settings import Settings
from app.store import probes
from app.store.db.opening import connect
from app.upstream.client import Upstreams
from app.upstream.tariffs import load_table, update_table

_SWEEP_SECONDS, _PRICE_SECONDS, _BACKLOG_SECONDS = 600, 3600, 1


Role = Literal["server", "private", "viewer"]
"""What a process is: `cutline serve`, the private server of a run, or a command that found no server."""


class Runtime:
    """Creates and connects the services of one process, and runs their background work."""

    def __init__(self, settings: Settings, role: Role = "server", run_policy: Json | None = None) -> None:
        self.settings = settings
        self.role = role
        self.transactions = transactions = UnitOfWork(connect(settings), settings.store_wait)
        self.upstreams = Upstreams(settings, only_if_set=role == "viewer")
        self._background = background = Background()
        self.caches = caches = Caches()
        relays = settings.on_outage == "relay"
        spending = Spending()
        self.key_limits = limits = KeyLimits(settings.prices, self.upstreams, spending)
        self.keys = Authenticator(transactions, spending, settings.admin_key, through_outages=relays)
        self.last_known = LastKnown(transactions, self.keys) if relays else None
        self.windows = Windows(transactions, self.upstreams, background)
        self.policies = Policies(settings.policy.layer(), settings.retention_days, run_policy or {})
        self.snapshots = Snapshots(self.windows, self.policies, caches)
        self.summarizer = Summarizer(self.upstreams, self.windows, limits, settings.summary_timeout)
        self.ledger = ledger = Ledger(transactions, settings.prices, spending)
        self.summaries = SummaryWorker(
            settings, transactions, self.snapshots, self.summarizer, ledger, limits, background
        )
        self.eraser = Eraser(transactions, background, caches)
        self.retention = Retention(transactions, self.policies, self.eraser)
        self.kept_responses = KeptResponses(transactions)
        self.held_bytes = HeldBytes(settings.max_held_bytes)
        self.indexer = Indexer(transactions, background)
        self.in_flight: dict[int, str] = {}
        """For each conversation that a request with no id is continuing: that request's last message id."""

    def start(self) -> None:
        """Start the background work. A viewer does none: it must not expire data or call a model unasked."""
        if self.role == "viewer":
            return
        if not self.settings.prices:
            # The first chat would otherwise load the table on the event loop.
            self._background.start(lanes.UPKEEP.run(load_table))
        self._background.start(_every(_PRICE_SECONDS, self._catch_up_on_prices))
        self._background.start(_every(_BACKLOG_SECONDS, self.ledger.write_backlog))
        self._background.start(_every(min(self.settings.summary_lease / 2, 2), self.summaries.take_over))
        for sweep in (
            self.eraser.resume,
            self.indexer.catch_up,
            self.kept_responses.remove_expired,
            self.transactions.remove_old_receipts,
        ):
            self._background.start(_every(_SWEEP_SECONDS, sweep))
        if self.last_known:
            self._background.start(self.last_known.follow())
            self._background.start(_every(REFRESH_SECONDS, self.keys.verify_again))
        self._background.start(self.retention.run())

    async def check_database(self) -> None:
        """Raise DatabaseUnavailable if the database fails a read, or is known to refuse writes."""
        await self.transactions.health.require_writable()
        await self.transactions.read(probes.read, lanes.LOOP)
        if self.last_known and not self.last_known.copy:
            await self.last_known.catch_up()

    async def close(self) -> None:
        await self._background.close()
        await self.ledger.close()
        await self.eraser.close()
        await self.upstreams.close()
        await self.transactions.close()

    async def _catch_up_on_prices(self) -> None:
        if self.settings.update_prices:
            try:
                await lanes.UPKEEP.run(update_table)
            except Exception as error:
                log.warning("price table not updated", extra={"fields": {"cause": str(error)}})
        await self.ledger.price_stored_calls()


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception as error:
            report(error)
        await asyncio.sleep(seconds)
