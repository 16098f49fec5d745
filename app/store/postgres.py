"""PostgreSQL, over asyncpg."""

import asyncio
import re
from urllib.parse import parse_qsl, urlencode

import asyncpg
from sqlalchemy import exc
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from app.errors import DatabaseUnavailable
from app.store.database import UNAVAILABLE, Database, T, Work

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


class Postgres(Database):
    def __init__(self, url: str, pool_size: int, timeout: float) -> None:
        self._engine = _engine(url, pool_size, timeout)
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self._brief_seconds = 2 * timeout
        self._running: set[asyncio.Task[object]] = set()

    async def read(self, work: Work[T], *, brief: bool = False) -> T:
        # A server that hangs, unlike one that is down, would hold every request for minutes.
        try:
            async with asyncio.timeout(self._brief_seconds if brief else None):
                return await self._shielded(self._snapshots, work)
        except TimeoutError as error:
            raise DatabaseUnavailable(UNAVAILABLE) from error

    async def write(self, work: Work[T], *, brief: bool = False) -> T:
        return await self._shielded(self._engine, work)

    async def close(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._engine.dispose()

    async def _shielded(self, engine: AsyncEngine, work: Work[T]) -> T:
        task = asyncio.create_task(self._transaction(engine, work))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await asyncio.shield(task)

    async def _transaction(self, engine: AsyncEngine, work: Work[T], *, retry: bool = True) -> T:
        connected = committing = False
        try:
            async with engine.begin() as connection:
                connected = True
                result = await connection.run_sync(work)
                committing = True
        except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
            if isinstance(error, exc.DBAPIError) and not _is_outage(error):
                raise
            # A restart leaves dead connections in the pool. Before the commit, trying again is safe.
            if retry and connected and not committing:
                return await self._transaction(engine, work, retry=False)
            raise DatabaseUnavailable(UNAVAILABLE) from error
        return result


def _is_outage(error: exc.DBAPIError) -> bool:
    state = getattr(error.orig, "sqlstate", None) or ""
    return error.connection_invalidated or state.startswith(_OUTAGE_STATES)
