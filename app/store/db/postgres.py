"""PostgreSQL, over asyncpg.

An asyncpg connection belongs to one event loop. Two fifths of the pool belong to the server's loop. Each
other connection has a loop of its own, and a thread borrows the two together for one transaction.
"""

import asyncio
import contextlib
import contextvars
import queue
import re
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, cast
from urllib.parse import parse_qsl, urlencode

import asyncpg
from sqlalchemy import Connection, event, exc, text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from app import lanes
from app.errors import ConnectionsBusy, DatabaseUnavailable
from app.lanes import Lane
from app.store.db.database import NO_ANSWER, SLOW_SECONDS, Database, T, Work

# Hosting providers put these options in their URLs for other drivers. asyncpg would pass them to the server,
# which refuses them.
_FOREIGN_OPTIONS = {"channel_binding", "connect_timeout", "gssencmode", "pgbouncer", "schema", "supa"}
# The SQLSTATEs of a lost connection, a read-only standby, a deadlock, exhausted resources, a lock timeout, a
# shutdown and a failing disk.
_OUTAGE_STATES = ("08", "25006", "40", "53", "55P03", "57", "58")
_ALL_BUSY = "every connection is busy (CUTLINE_DATABASE_POOL_SIZE)"
_CHAT_LANES = (lanes.CHAT, lanes.LARGE_CHAT)


def _engine(url: str, pool_size: int, timeout: float) -> AsyncEngine:
    address, _, query = re.sub(r"^postgres\w*(\+\w+)?:", "postgresql:", url).partition("?")
    options = urlencode([pair for pair in parse_qsl(query) if pair[0] not in _FOREIGN_OPTIONS])
    dial = partial(asyncpg.connect, f"{address}?{options}", timeout=timeout)
    direct: bool | None = None

    async def connect() -> asyncpg.Connection:
        nonlocal direct
        try:
            if direct is None:
                direct = await _is_direct(await dial(statement_cache_size=0), timeout)
            # Behind a pooler each transaction may reach a different server process, so named prepared
            # statements cannot be used.
            return await (dial() if direct else dial(statement_cache_size=0))
        except (asyncpg.PostgresError, asyncpg.InterfaceError, ValueError) as error:
            raise ConnectionError(str(error)) from error

    return create_async_engine(
        "postgresql+asyncpg://",
        async_creator=connect,
        pool_size=pool_size,
        pool_timeout=2 * timeout,
        max_overflow=0,
        hide_parameters=True,
    )


async def _is_direct(connection: asyncpg.Connection, seconds: float) -> bool:
    """Tell whether a connection goes straight to the server. A pooler reports a made-up process id."""
    try:
        pid = await connection.fetchval("SELECT pg_backend_pid()", timeout=seconds)
        return bool(pid == connection.get_server_pid())
    finally:
        connection.terminate()


class _Transaction:
    """One transaction, which ends at its deadline whatever the server does.

    The driver's own timeouts ask the server to cancel, and wait for its answer, which a hung server never
    sends. This class drops the connection instead.
    """

    def __init__(self, engine: AsyncEngine, work: Work[Any], statement_seconds: float | None) -> None:
        """With `statement_seconds`, each statement gets a new deadline."""
        self._engine = engine
        self._work = work
        self._statement_seconds = statement_seconds
        self._loop = asyncio.get_running_loop()
        self._connection: AsyncConnection | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._committing = False
        self.outcome: asyncio.Future[Any] = self._loop.create_future()

    def set_deadline(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if seconds is None else self._loop.call_later(seconds, self._expire)

    async def run(self) -> None:
        """Run the work and commit. The result or the error goes to `outcome`."""
        try:
            result = await self._with_retry()
            if not self.outcome.done():
                self.outcome.set_result(result)
        except Exception as error:
            self._fail(error)
        finally:
            self.set_deadline(None)

    def _run_work(self, connection: Connection) -> Any:
        if not (seconds := self._statement_seconds):
            return lanes.call(partial(self._work, connection))
        if seconds == SLOW_SECONDS:
            # This runs under the short deadline, so that a server which is already hung is detected quickly.
            connection.execute(text("SELECT 1"))
        event.listen(connection, "before_cursor_execute", lambda *_: self.set_deadline(seconds))
        try:
            return lanes.call(partial(self._work, connection))
        finally:
            self.set_deadline(seconds)

    async def _with_retry(self, retry: bool = True) -> Any:
        self._connection = None
        try:
            async with self._engine.begin() as self._connection:
                self._raise_if_abandoned()
                result = await self._connection.run_sync(self._run_work)
                self._raise_if_abandoned()
                self._committing = True
        except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
            if isinstance(error, exc.DBAPIError) and not _is_outage(error):
                raise
            # A restart leaves dead connections in the pool. Before the commit, trying again is safe.
            if retry and self._connection and not self._committing and not self.outcome.done():
                return await self._with_retry(retry=False)
            raise DatabaseUnavailable(_cause(error), in_doubt=self._committing) from error
        return result

    def _raise_if_abandoned(self) -> None:
        if self.outcome.done():
            raise DatabaseUnavailable(NO_ANSWER)

    def _expire(self) -> None:
        self._fail(DatabaseUnavailable(NO_ANSWER, in_doubt=self._committing))
        held = self._connection and self._connection.sync_connection
        if held and not (held.closed or held.invalidated):
            cast(asyncpg.Connection, held.connection.driver_connection).terminate()

    def _fail(self, error: Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)


class _Pool:
    """Connections that belong to one event loop."""

    def __init__(self, url: str, size: int, timeout: float) -> None:
        self._engine = _engine(url, size, timeout)
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self._running: set[asyncio.Task[None]] = set()

    async def transact(
        self, work: Work[T], reads: bool, seconds: float | None, statement_seconds: float | None = None
    ) -> T:
        """Run a transaction in a task of its own, since a cancellation would break its connection."""
        transaction = _Transaction(self._snapshots if reads else self._engine, work, statement_seconds)
        transaction.set_deadline(seconds)
        task = asyncio.create_task(transaction.run())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return cast(T, await transaction.outcome)

    async def close(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*self._running)
                await self._engine.dispose()


class Postgres(Database):
    loses_commits = True

    def __init__(self, url: str, pool_size: int, timeout: float) -> None:
        self._seconds = 2 * timeout
        self._loop_connections = round(0.4 * pool_size)
        self._on_loop = _Pool(url, max(self._loop_connections, 1), timeout)
        self._spare: queue.LifoQueue[tuple[asyncio.Runner, _Pool]] = queue.LifoQueue()
        for _ in range(pool_size - self._loop_connections):
            self._spare.put((asyncio.Runner(loop_factory=asyncio.SelectorEventLoop), _Pool(url, 1, timeout)))
        self._non_chat_slots = threading.Semaphore(max(self._spare.qsize() - 1, 1))
        self._slow_non_chat_slots = threading.Semaphore(max(self._spare.qsize() - 3, 1))
        self._timed_out_at = 0.0

    async def read(self, work: Work[T], lane: Lane) -> T:
        try:
            return await self._transact(work, lane, reads=True)
        except DatabaseUnavailable as error:
            raise type(error)(error.cause) from error

    async def write(self, work: Work[T], lane: Lane) -> T:
        return await self._transact(work, lane, reads=False)

    async def change_schema(self, work: Work[None]) -> None:
        await self._on_loop.transact(work, False, None)

    async def close(self) -> None:
        def close_spare() -> None:
            while not self._spare.empty():
                runner, pool = self._spare.get()
                runner.run(pool.close(max(deadline - time.monotonic(), 0)))
                runner.get_loop().close()

        deadline = time.monotonic() + self._seconds
        await asyncio.gather(self._on_loop.close(self._seconds), asyncio.to_thread(close_spare))

    async def _transact(self, work: Work[T], lane: Lane, *, reads: bool) -> T:
        if lane is lanes.LOOP and self._loop_connections:
            return await self._on_loop.transact(work, reads, self._seconds)
        lane = lanes.CHAT if lane is lanes.LOOP else lane
        seconds = SLOW_SECONDS if lane.slow else self._seconds
        queued_at = time.monotonic()

        def in_thread() -> T:
            with self._borrowed(lane, time.monotonic() + seconds) as (runner, pool):
                lanes.stop_if_cancelled()
                # If a transaction timed out while this one was queued, fail now. Otherwise each queued
                # transaction would wait out its own deadline in turn.
                if self._timed_out_at > queued_at:
                    raise DatabaseUnavailable(NO_ANSWER)
                try:
                    transaction = pool.transact(work, reads, self._seconds, seconds)
                    return runner.run(transaction, context=contextvars.copy_context())
                except DatabaseUnavailable as error:
                    if error.cause == NO_ANSWER:
                        self._timed_out_at = time.monotonic()
                    raise

        return await lane.run(in_thread)

    @contextlib.contextmanager
    def _borrowed(self, lane: Lane, deadline: float) -> Iterator[tuple[asyncio.Runner, _Pool]]:
        """Borrow a spare connection and its event loop, waiting until the deadline at most.

        Lanes other than the chat lanes leave one connection free, and slow ones leave two more.
        """
        limits = [self._slow_non_chat_slots, self._non_chat_slots] if lane.slow else [self._non_chat_slots]
        with contextlib.ExitStack() as held:
            for limit in () if lane in _CHAT_LANES else limits:
                if not limit.acquire(timeout=max(deadline - time.monotonic(), 0)):
                    raise ConnectionsBusy(_ALL_BUSY)
                held.callback(limit.release)
            try:
                spare = self._spare.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                raise ConnectionsBusy(_ALL_BUSY) from None
            held.callback(self._spare.put, spare)
            yield spare


def _is_outage(error: exc.DBAPIError) -> bool:
    state = getattr(error.orig, "sqlstate", None) or ""
    return error.connection_invalidated or state.startswith(_OUTAGE_STATES)


def _cause(error: BaseException) -> str:
    """Describe a failure. The server's own message is left out, since it may quote a row."""
    if isinstance(error, exc.TimeoutError):
        return _ALL_BUSY
    while error.__cause__ and not isinstance(error, TimeoutError):
        error = error.__cause__
    if isinstance(error, TimeoutError):
        return NO_ANSWER
    if isinstance(error, asyncpg.PostgresError):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__.removesuffix("Error"))
        return f"{words.lower()} (SQLSTATE {error.sqlstate})"
    return getattr(error, "strerror", None) or "the connection was lost"
