"""PostgreSQL, over asyncpg."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast
from urllib.parse import parse_qsl, urlencode

import asyncpg
from sqlalchemy import Connection, Executable, exc
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from app import workload
from app.errors import DatabaseUnavailable
from app.store.db.database import UNAVAILABLE, Database, T, Work

# Hosts print these for other drivers. asyncpg would pass them to the server, which refuses them.
_FOREIGN_OPTIONS = {"channel_binding", "connect_timeout", "gssencmode", "pgbouncer", "schema", "supa"}
# The classes of SQLSTATE for a lost connection, exhausted resources, a shutdown, and a read-only standby.
_OUTAGE_STATES = ("08", "53", "57", "25006")
_STATEMENT_SECONDS = 120


def _engine(url: str, pool_size: int, timeout: float) -> AsyncEngine:
    address, _, query = re.sub(r"^postgres\w*(\+\w+)?:", "postgresql:", url).partition("?")
    options = urlencode([pair for pair in parse_qsl(query) if pair[0] not in _FOREIGN_OPTIONS])

    async def connect() -> asyncpg.Connection:
        try:
            return await asyncpg.connect(
                f"{address}?{options}", timeout=timeout, command_timeout=_STATEMENT_SECONDS
            )
        except (asyncpg.PostgresError, asyncpg.InterfaceError, ValueError) as error:
            raise ConnectionError(str(error)) from error

    return create_async_engine(
        "postgresql+asyncpg://",
        async_creator=connect,
        pool_size=pool_size,
        max_overflow=0,
        hide_parameters=True,
    )


class _FromThread:
    """Serves as a connection for work in a thread, by running each statement on the connection's own loop."""

    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self.dialect = connection.dialect
        self.info: dict[str, Any] = {}

    def execute(self, statement: Executable, parameters: Any = None) -> Any:
        running = self._connection.execute(statement, parameters)
        return asyncio.run_coroutine_threadsafe(running, self._loop).result()


class Postgres(Database):
    def __init__(self, url: str, pool_size: int, timeout: float) -> None:
        self._engine = _engine(url, pool_size, timeout)
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self._short_read_seconds = 2 * timeout
        # One for each connection, so that work which holds a lock never waits for a thread.
        self._threads = ThreadPoolExecutor(pool_size, thread_name_prefix="postgres")
        self._running: set[asyncio.Task[object]] = set()

    async def read(self, work: Work[T]) -> T:
        # A server that hangs, unlike one that is down, would hold every request for minutes.
        try:
            async with asyncio.timeout(self._short_read_seconds):
                result = await self._shielded(self._attempt(self._snapshots, work))
        except TimeoutError as error:
            raise DatabaseUnavailable(UNAVAILABLE) from error
        if isinstance(result, workload.TooLong):
            return await self._shielded(self._transaction(self._snapshots, partial(self._in_thread, work)))
        return result

    async def write(self, work: Work[T]) -> T:
        async def write_where_it_belongs() -> T:
            result = await self._attempt(self._engine, work)
            if isinstance(result, workload.TooLong):
                return await self._transaction(self._engine, partial(self._in_thread, work))
            return result

        return await self._shielded(write_where_it_belongs())

    async def change_schema(self, work: Work[None]) -> None:
        await self._transaction(self._engine, lambda connection: connection.run_sync(work))

    async def close(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        self._threads.shutdown()
        await self._engine.dispose()

    async def _attempt(self, engine: AsyncEngine, work: Work[T]) -> T | workload.TooLong:
        """Try work on the event loop."""
        try:
            return await self._transaction(
                engine, lambda connection: connection.run_sync(partial(workload.on_loop, work))
            )
        except workload.TooLong as too_long:
            return too_long

    def _in_thread(self, work: Work[T], connection: AsyncConnection) -> Awaitable[T]:
        stand_in = cast(Connection, _FromThread(connection))
        return asyncio.get_running_loop().run_in_executor(self._threads, work, stand_in)

    async def _shielded(self, transaction: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(transaction)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await asyncio.shield(task)

    async def _transaction(
        self, engine: AsyncEngine, run: Callable[[AsyncConnection], Awaitable[T]], *, retry: bool = True
    ) -> T:
        connected = committing = False
        try:
            async with engine.begin() as connection:
                connected = True
                result = await run(connection)
                committing = True
        except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
            if isinstance(error, exc.DBAPIError) and not _is_outage(error):
                raise
            # A restart leaves dead connections in the pool. Before the commit, trying again is safe.
            if retry and connected and not committing:
                return await self._transaction(engine, run, retry=False)
            raise DatabaseUnavailable(UNAVAILABLE) from error
        return result


def _is_outage(error: exc.DBAPIError) -> bool:
    state = getattr(error.orig, "sqlstate", None) or ""
    return error.connection_invalidated or state.startswith(_OUTAGE_STATES)
