"""SQLite: readers side by side, and one writer that commits whatever is waiting in a single transaction."""

import asyncio
import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from app import workload
from app.errors import DatabaseUnavailable
from app.store import search
from app.store.db.database import Database, T, Work

_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
# Whoever starts while another process migrates waits for it.
_MIGRATION_WAIT = "PRAGMA busy_timeout=3600000"
_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


def _engine(path: Path, busy_seconds: float) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": busy_seconds},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


@contextlib.contextmanager
def _outage_translated() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        cause: Any = getattr(error, "orig", error)
        # The low byte is the kind of error. The sentences of these kinds are fixed, and quote no row.
        if getattr(cause, "sqlite_errorcode", 0) & 0xFF not in _OUTAGES:
            raise
        raise DatabaseUnavailable(f"{cause} ({cause.sqlite_errorname})") from error


@dataclass(slots=True)
class _Write:
    work: Work[Any]
    done: asyncio.Future[Any]
    long: bool
    """It has proved too long for the event loop."""
    result: Any = None


def _run_on_loop(writes: list[_Write], connection: Connection) -> None:
    """Run short writes. In a thread, each statement would hand Python's lock to the loop and wait for it."""
    if not writes:
        return
    with search.indexing(connection):
        for write in writes:
            try:
                write.result = workload.on_loop(write.work, connection)
            except workload.TooLong:
                write.long = True
                raise


class _Writer:
    """Commits writes in batches. It waits for the lock and the disk in its thread, never on the loop."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._connection: Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sqlite-writer")
        self._waiting: list[_Write] = []
        self._writing: asyncio.Task[None] | None = None

    def submit(self, work: Work[T], *, long: bool) -> asyncio.Future[T]:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Write(work, done, long))
        if not self._writing:
            self._writing = asyncio.create_task(self._write_waiting())
        return done

    async def close(self) -> None:
        if self._writing:
            await self._writing
        self._thread.shutdown()
        if self._connection:
            self._connection.close()

    async def _write_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            await self._settle(batch)
        self._writing = None

    async def _settle(self, batch: list[_Write]) -> None:
        try:
            with _outage_translated():
                await self._commit(batch)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, DatabaseUnavailable):
                # One piece of work failed and took the others with it: each now gets its own transaction.
                for write in batch:
                    await self._settle([write])
                return
            for write in batch:
                if not write.done.cancelled():
                    write.done.set_exception(error)
            return
        for write in batch:
            if not write.done.cancelled():
                write.done.set_result(write.result)

    async def _commit(self, batch: list[_Write]) -> None:
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._thread)
        while True:
            connection = await in_thread(self._begin)
            try:
                _run_on_loop([write for write in batch if not write.long], connection)
                for write in batch:
                    if write.long:
                        write.result = await in_thread(write.work, connection)
                return await in_thread(connection.connection.commit)
            except workload.TooLong:
                await in_thread(connection.connection.rollback)
            except Exception:
                await in_thread(connection.connection.rollback)
                raise

    def _begin(self) -> Connection:
        self._connection = self._connection or self._engine.connect()
        self._connection.connection.cursor().execute("BEGIN IMMEDIATE")
        return self._connection


class Sqlite(Database):
    def __init__(self, path: Path, busy_seconds: float) -> None:
        self._engine = _engine(path, busy_seconds)
        self._readers: dict[int, Connection] = {}
        self._writer = _Writer(self._engine)

    async def read(self, work: Work[T]) -> T:
        return await workload.run(partial(self._on_snapshot, work))

    async def write(self, work: Work[T]) -> T:
        return await self._writer.submit(work, long=False)

    async def change_schema(self, work: Work[None]) -> None:
        event.listen(self._engine, "connect", lambda connection, _: connection.execute(_MIGRATION_WAIT))
        await self._writer.submit(work, long=True)

    async def close(self) -> None:
        await self._writer.close()
        for connection in self._readers.values():
            connection.close()
        self._engine.dispose()

    def _on_snapshot(self, work: Work[T]) -> T:
        with _outage_translated():
            connection = self._reader_of_this_thread()
            connection.connection.cursor().execute("BEGIN")
            try:
                return work(connection)
            finally:
                connection.connection.rollback()

    def _reader_of_this_thread(self) -> Connection:
        thread = threading.get_ident()
        if thread not in self._readers:
            self._readers[thread] = self._engine.connect()
        return self._readers[thread]
