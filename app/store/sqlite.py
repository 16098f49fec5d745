"""SQLite: readers side by side, and one writer that commits whatever is waiting in a single transaction."""

import asyncio
import contextlib
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import OperationalError

from app.errors import DatabaseUnavailable
from app.store.database import UNAVAILABLE, Database, NotBrief, T, Work

_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
_BUSY_SECONDS = 30


def _engine(path: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": _BUSY_SECONDS},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self._engine = _engine(path)
        self._loop_thread = threading.get_ident()
        self._connections: dict[int, Connection] = {}
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="sqlite-writer")
        self._waiting: list[tuple[Work[Any], asyncio.Future[Any]]] = []
        self._writing: asyncio.Task[None] | None = None

    async def read(self, work: Work[T], *, brief: bool = False) -> T:
        # Readers never wait for the writer, so a brief read costs less than the hop to a thread would.
        if brief:
            with contextlib.suppress(NotBrief):
                return self._transaction("BEGIN", work)
        return await asyncio.to_thread(self._transaction, "BEGIN", work)

    async def write(self, work: Work[T]) -> T:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((work, done))
        if not self._writing:
            self._writing = asyncio.create_task(self._write_waiting())
        return await done

    async def close(self) -> None:
        if self._writing:
            await self._writing
        self._writer.shutdown()
        for connection in self._connections.values():
            connection.close()
        self._engine.dispose()

    async def _write_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            await self._commit(batch)
        self._writing = None

    async def _commit(self, batch: list[tuple[Work[Any], asyncio.Future[Any]]]) -> None:
        try:
            results = await asyncio.get_running_loop().run_in_executor(
                self._writer,
                self._transaction,
                "BEGIN IMMEDIATE",
                lambda connection: [work(connection) for work, _ in batch],
            )
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, DatabaseUnavailable):
                # One piece of work failed and took the others with it: each now gets its own transaction.
                for piece in batch:
                    await self._commit([piece])
                return
            for _, done in batch:
                if not done.cancelled():
                    done.set_exception(error)
            return
        for (_, done), result in zip(batch, results, strict=True):
            if not done.cancelled():
                done.set_result(result)

    def _transaction(self, begin: str, work: Work[T]) -> T:
        try:
            connection = self._connection_of_this_thread()
            driver = connection.connection
            driver.cursor().execute(begin)
            try:
                result = work(connection)
                driver.commit()
            except BaseException:
                driver.rollback()
                raise
        except (OperationalError, sqlite3.OperationalError) as error:
            raise DatabaseUnavailable(UNAVAILABLE) from error
        return result

    def _connection_of_this_thread(self) -> Connection:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = self._engine.connect()
            self._connections[thread].info["on_event_loop"] = thread == self._loop_thread
        return self._connections[thread]
