"""The unit of work. Every transaction of a service goes through it, and routes open none."""

import asyncio
import itertools
import random
import time
from collections.abc import Callable, Coroutine
from typing import Any, Generic

from app import lanes
from app.errors import DatabaseUnavailable
from app.lanes import Lane
from app.services.health import DatabaseHealth
from app.store import receipts
from app.store.db.database import NO_ANSWER, SLOW_SECONDS, Connection, Database, T, Work
from app.store.receipts import Receipt

_FOLLOW_UPS = "after_commit"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5
# Extra time for an attempt that starts just before the deadline for retries.
_LAST_ATTEMPT_SECONDS = 2

_FollowUps = list[Callable[[], object]]


def after_commit(connection: Connection, action: Callable[[], object]) -> None:
    """Run an action on the event loop once the current write is durable, even if its caller has left."""
    connection.info[_FOLLOW_UPS].append(action)


class _Abandoned(Exception):
    """Rolls back a write that nobody waits for any more."""


class _Write(Generic[T]):
    """One write and its state across attempts. Calling it runs one attempt inside a transaction.

    With a receipt, an attempt that finds an earlier one committed returns that one's result instead.
    """

    def __init__(self, work: Work[T], lane: Lane, receipt: Receipt | None = None) -> None:
        self.lane = lane
        self._work: Work[T] | None = work
        self._receipt = receipt
        self._numbers = itertools.count()
        self._results: dict[int, tuple[T, _FollowUps]] = {}
        self.in_doubt = False
        """Whether an attempt has reached its commit, and is not known to have failed."""

    @property
    def abandoned(self) -> bool:
        return self._work is None

    def abandon(self) -> None:
        """Prevent the write from being committed, if that is still possible, and free what it holds."""
        self._work = None

    def __call__(self, connection: Connection) -> tuple[T, _FollowUps]:
        if not (work := self._work):
            raise _Abandoned
        attempt = next(self._numbers)
        if self._receipt and (holder := receipts.claim(connection, self._receipt, attempt)) != attempt:
            return self._results[holder]
        self.in_doubt = False
        # A lost connection no longer offers its `info`.
        info = connection.info
        info[_FOLLOW_UPS] = follow_ups = _FollowUps()
        try:
            result = work(connection), follow_ups
        finally:
            info.pop(_FOLLOW_UPS, None)
        if self.abandoned:
            raise _Abandoned
        self._results[attempt] = result
        self.in_doubt = True
        return result


class UnitOfWork:
    """Runs functions that take a connection, each as one transaction, and tracks the database's health."""

    def __init__(self, database: Database, store_wait: float) -> None:
        self._database = database
        self._store_wait = store_wait
        self.health = DatabaseHealth(database)
        self.writes = 0
        """How many calls of `write` have succeeded."""

    async def read(self, work: Work[T], lane: Lane = lanes.REST) -> T:
        """Run work on one snapshot of the database. Raises DatabaseUnavailable during an outage."""
        await self.health.require_readable()
        try:
            return await self._database.read(work, lane)
        except DatabaseUnavailable as error:
            self.health.failed(error, reading=True)
            raise

    async def write(self, work: Work[T], lane: Lane = lanes.REST) -> T:
        """Try a write once. A caller that leaves does not interrupt it."""
        await self.health.require_readable()
        write = _Write(work, lane)
        result = await self._wait_for(write, self._attempt(write), SLOW_SECONDS)
        self.writes += 1
        return result

    async def persist(self, work: Work[T], lane: Lane) -> T:
        """Retry a write through an outage, and store it exactly once.

        It is abandoned if the caller leaves.
        """
        receipt = Receipt(time.time(), random.getrandbits(63)) if self._database.loses_commits else None
        write = _Write(work, lane, receipt)
        try:
            return await self._wait_for(
                write, self._attempt_with_retries(write), self._store_wait + _LAST_ATTEMPT_SECONDS
            )
        finally:
            write.abandon()

    async def remove_old_receipts(self) -> None:
        if self._database.loses_commits:
            moment = time.time() - self._store_wait - 5 * SLOW_SECONDS
            await self.write(lambda connection: receipts.remove_older(connection, moment), lanes.UPKEEP)

    def checkpoint_soon(self) -> None:
        self._database.checkpoint_soon()

    async def close(self) -> None:
        self.health.close()
        await self._database.close()

    async def _wait_for(self, write: _Write[T], attempts: Coroutine[Any, Any, T], seconds: float) -> T:
        """Wait a bounded time for a write, which goes on in a task of its own."""
        task = asyncio.create_task(attempts)
        task.add_done_callback(lanes.ignore_failure)
        await asyncio.wait([task], timeout=seconds + 5 * SLOW_SECONDS * write.lane.slow)
        if task.done():
            return task.result()
        write.abandon()
        error = DatabaseUnavailable(self.health.cause or NO_ANSWER, in_doubt=write.in_doubt)
        self.health.failed(error)
        raise error

    async def _attempt(self, write: _Write[T]) -> T:
        try:
            result, follow_ups = await self._database.write(write, write.lane)
        except DatabaseUnavailable as error:
            self.health.failed(error)
            raise
        for action in follow_ups:
            action()
        return result

    async def _attempt_with_retries(self, write: _Write[T]) -> T:
        deadline, pause = time.monotonic() + self._store_wait, _FIRST_PAUSE
        while True:
            try:
                return await self._attempt(write)
            except DatabaseUnavailable as error:
                write.in_doubt &= self._database.loses_commits
                if write.abandoned or (left := deadline - time.monotonic()) <= 0:
                    raise DatabaseUnavailable(error.cause, in_doubt=write.in_doubt) from error
            await asyncio.sleep(min(pause * random.uniform(0.5, 1), left))
            pause = min(2 * pause, _LONGEST_PAUSE)
