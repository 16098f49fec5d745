"""Knowing whether the database takes writes, so that no reply is paid for that could not be stored."""

import asyncio
import contextlib
import time

from app import lanes, metrics
from app.errors import ConnectionsBusy, DatabaseUnavailable, WriterStuck
from app.logs import log
from app.store import probes
from app.store.db.database import Database

_PAUSE_SECONDS = 0.5
# How long a request waits for a probe, counted from the probe's start.
_PATIENCE_SECONDS = 0.5


class DatabaseHealth:
    """An outage begins with any failed transaction, and ends only when a probe is read and written."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.cause: str | None = None
        """Why the database is out. None while it works."""
        self._readable = True
        """A database that takes no writes, such as a full one, may still answer reads."""
        self._since = 0.0
        self._watching: asyncio.Task[None] | None = None
        self._probing: asyncio.Task[None] | None = None
        self._probed_at = 0.0

    def failed(self, error: DatabaseUnavailable, *, reading: bool = False) -> None:
        """Note a failed transaction, and probe until the database is back."""
        if isinstance(error, ConnectionsBusy):
            return
        self._readable &= not reading
        if not self.cause:
            log.error("database unavailable", extra={"fields": {"cause": error.cause}})
            metrics.outages.inc()
            self.cause, self._since = error.cause, time.monotonic()
        if not self._watching or self._watching.done():
            self._watching = asyncio.create_task(self._watch())

    async def require_writable(self) -> None:
        """Raise DatabaseUnavailable during an outage. It probes first, so that the end shows at once."""
        if self.cause:
            await self._wait_for_probe()
        if self.cause:
            raise DatabaseUnavailable(self.cause)

    async def require_readable(self) -> None:
        """Spare a caller the wait for a database that is known not to answer."""
        if not self._readable:
            await self._wait_for_probe()
        if not self._readable and self.cause:
            raise DatabaseUnavailable(self.cause)

    def require_live_writer(self) -> None:
        """Raise WriterStuck if only a restart of this process would let it write again."""
        if self._database.is_stuck():
            raise WriterStuck("A write has not ended for minutes, and holds up all others. Restart Cutline.")

    def close(self) -> None:
        for task in filter(None, [self._watching, self._probing]):
            task.cancel()

    async def _wait_for_probe(self) -> None:
        probe = self._probe_under_way()
        await asyncio.wait([probe], timeout=self._probed_at + _PATIENCE_SECONDS - time.monotonic())

    async def _watch(self) -> None:
        while self.cause:
            await self._probe_under_way()
            await asyncio.sleep(_PAUSE_SECONDS)

    def _probe_under_way(self) -> asyncio.Task[None]:
        if not self._probing or self._probing.done():
            self._probing, self._probed_at = asyncio.create_task(self._probe()), time.monotonic()
        return self._probing

    async def _probe(self) -> None:
        try:
            # A migration's locks can cause an outage. It must end, so that /readyz names the new schema.
            with contextlib.suppress(probes.SchemaChanged):
                await self._database.read(probes.read, lanes.LOOP)
        except DatabaseUnavailable:
            self._readable = False
            return
        self._readable = True
        with contextlib.suppress(DatabaseUnavailable):
            await self._database.write(probes.write, lanes.LOOP)
            seconds = round(time.monotonic() - self._since, 1)
            log.warning("database back", extra={"fields": {"seconds": seconds}})
            self.cause, self._readable = None, True
