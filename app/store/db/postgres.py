"""PostgreSQL, over asyncpg."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast
from urllib.parse import parse_qsl, urlencode

import asyncpg
from sqlalchemy import Connection, Executable, exc, text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from app import workload
from app.errors import DatabaseUnavailable
from app.store.db.database import LONG_SECONDS, NO_ANSWER, Database, T, Work

# Hosts print these for other drivers. asyncpg would pass them to the server, which refuses them.
_FOREIGN_OPTIONS = {"channel_binding", "connect_timeout", "gssencmode", "pgbouncer", "schema", "supa"}
# The SQLSTATEs of a lost connection, a read-only standby, a deadlock, exhausted resources, a lock that
# was not given in time, a shutdown and a failing disk.
_OUTAGE_STATES = ("08", "25006", "40", "53", "55P03", "57", "58")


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
            # Behind a pooler each transaction may meet another server process, so no statement gets a name.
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
    """Tell a server from a pooler, which greets its clients with a made-up process id."""
    try:
        pid = await connection.fetchval("SELECT pg_backend_pid()", timeout=seconds)
        return bool(pid == connection.get_server_pid())
    finally:
        connection.terminate()


class _Transaction:
    """One transaction, which ends at its deadline whatever the server does.

    The driver's own timeouts ask the server to cancel, and wait for it. This drops the connection.
    """

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._loop = asyncio.get_running_loop()
        self._connection: AsyncConnection | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._committing = False
        self.outcome: asyncio.Future[Any] = self._loop.create_future()

    def allow(self, seconds: float | None) -> None:
        """Set the deadline, from now."""
        if self._timer:
            self._timer.cancel()
        self._timer = None if seconds is None else self._loop.call_later(seconds, self._expire)

    async def run(self, body: "_Body[Any]") -> None:
        """Run the body and commit. What comes of it goes to `outcome`."""
        try:
            self._settle(await self._with_retry(body))
        except workload.TooLong as too_long:
            self._settle(too_long)
        except Exception as error:
            self._fail(error)
        finally:
            self.allow(None)

    async def _with_retry(self, body: "_Body[T]", retry: bool = True) -> T:
        self._connection = None
        try:
            async with self._engine.begin() as self._connection:
                self._require_wanted()
                result = await body(self, self._connection)
                self._require_wanted()
                self._committing = True
        except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
            if isinstance(error, exc.DBAPIError) and not _is_outage(error):
                raise
            # A restart leaves dead connections in the pool. Before the commit, trying again is safe.
            if retry and self._connection and not self._committing and not self.outcome.done():
                return await self._with_retry(body, retry=False)
            raise DatabaseUnavailable(_cause(error), in_doubt=self._committing) from error
        return result

    def _require_wanted(self) -> None:
        if self.outcome.done():
            raise DatabaseUnavailable(NO_ANSWER)

    def _expire(self) -> None:
        self._fail(DatabaseUnavailable(NO_ANSWER, in_doubt=self._committing))
        held = self._connection and self._connection.sync_connection
        if held and not (held.closed or held.invalidated):
            cast(asyncpg.Connection, held.connection.driver_connection).terminate()

    def _settle(self, result: object) -> None:
        if not self.outcome.done():
            self.outcome.set_result(result)

    def _fail(self, error: Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)


_Body = Callable[[_Transaction, AsyncConnection], Awaitable[T]]


class _FromThread:
    """Serves as a connection for work in a thread, by running each statement on the connection's own loop."""

    def __init__(self, transaction: _Transaction, connection: AsyncConnection) -> None:
        self._transaction = transaction
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self.dialect = connection.dialect
        self.info: dict[str, Any] = {}

    def execute(self, statement: Executable, parameters: Any = None) -> Any:
        return asyncio.run_coroutine_threadsafe(self._execute(statement, parameters), self._loop).result()

    async def _execute(self, statement: Executable, parameters: Any) -> Any:
        self._transaction.allow(LONG_SECONDS)
        return await self._connection.execute(statement, parameters)


class Postgres(Database):
    loses_commits = True

    def __init__(self, url: str, pool_size: int, timeout: float) -> None:
        self._engine = _engine(url, pool_size, timeout)
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self._short_seconds = 2 * timeout
        # One for each connection, so that work which holds a lock never waits for a thread.
        self._threads = ThreadPoolExecutor(pool_size, thread_name_prefix="postgres")
        self._running: set[asyncio.Task[None]] = set()

    async def read(self, work: Work[T]) -> T:
        try:
            return await self._where_it_belongs(self._snapshots, work)
        except DatabaseUnavailable as error:
            raise DatabaseUnavailable(error.cause) from error

    async def write(self, work: Work[T]) -> T:
        return await self._where_it_belongs(self._engine, work)

    async def change_schema(self, work: Work[None]) -> None:
        await self._transact(self._engine, lambda _, connection: connection.run_sync(work), None)

    async def close(self) -> None:
        try:
            async with asyncio.timeout(self._short_seconds):
                await asyncio.gather(*self._running)
                await self._engine.dispose()
        except TimeoutError:
            pass
        self._threads.shutdown(wait=False)

    async def _where_it_belongs(self, engine: AsyncEngine, work: Work[T]) -> T:
        def on_loop(_: _Transaction, connection: AsyncConnection) -> Awaitable[T]:
            return connection.run_sync(partial(workload.on_loop, work))

        async def in_thread(transaction: _Transaction, connection: AsyncConnection) -> T:
            # Only a server that answers now gets the long deadline.
            await connection.execute(text("SELECT 1"))
            transaction.allow(LONG_SECONDS)
            stand_in = cast(Connection, _FromThread(transaction, connection))
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, stand_in)

        result = await self._transact(engine, on_loop, self._short_seconds)
        if isinstance(result, workload.TooLong):
            return await self._transact(engine, in_thread, self._short_seconds)
        return result

    def _transact(self, engine: AsyncEngine, body: _Body[T], seconds: float | None) -> asyncio.Future[T]:
        """Start a transaction in a task of its own, since a cancellation would break its connection."""
        transaction = _Transaction(engine)
        transaction.allow(seconds)
        task = asyncio.create_task(transaction.run(body))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return transaction.outcome


def _is_outage(error: exc.DBAPIError) -> bool:
    state = getattr(error.orig, "sqlstate", None) or ""
    return error.connection_invalidated or state.startswith(_OUTAGE_STATES)


def _cause(error: BaseException) -> str:
    """Name a failure. The server's own sentence is left out, since it may quote a row."""
    if isinstance(error, exc.TimeoutError):
        return "every connection is busy (CUTLINE_DATABASE_POOL_SIZE)"
    while error.__cause__ and not isinstance(error, TimeoutError):
        error = error.__cause__
    if isinstance(error, TimeoutError):
        return NO_ANSWER
    if isinstance(error, asyncpg.PostgresError):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__.removesuffix("Error"))
        return f"{words.lower()} (SQLSTATE {error.sqlstate})"
    return getattr(error, "strerror", None) or "the connection was lost"
