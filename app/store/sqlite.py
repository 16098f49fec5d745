"""SQLite: readers side by side, and one writer that commits whatever is waiting in a single transaction."""

import asyncio
import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import OperationalError

from app.errors import DatabaseUnavailable
from app.store import search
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


@contextlib.contextmanager
def _outage_translated() -> Iterator[None]:
    try:
        yield
    except (OperationalError, sqlite3.OperationalError) as error:
        raise DatabaseUnavailable(UNAVAILABLE) from error


class _Write(NamedTuple):
    work: Work[Any]
    brief: bool
    done: asyncio.Future[Any]


def _run_together(works: list[Work[Any]], connection: Connection) -> list[Any]:
    if not works:
        return []
    with search.indexing(connection):
        return [work(connection) for work in works]


class _Writer:
    """Waiting for the lock and for the disk happens in its thread, so the event loop never does either."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._connection: Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sqlite-writer")
        self._waiting: list[_Write] = []
        self._writing: asyncio.Task[None] | None = None

    def submit(self, write: _Write) -> None:
        self._waiting.append(write)
        if not self._writing:
            self._writing = asyncio.create_task(self._write_waiting())

    async def close(self) -> None:
        if self._writing:
            await self._writing
        self._thread.shutdown()
        if self._connection:
            self._connection.close()

    async def _write_waiting(self) -> None:
        while self._waiting:
            # In the order that they run, which is that of the results.
            batch, self._waiting = sorted(self._waiting, key=lambda write: not write.brief), []
            await self._settle(batch)
        self._writing = None

    async def _settle(self, batch: list[_Write]) -> None:
        try:
            with _outage_translated():
                results = await self._commit(batch)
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
        for write, result in zip(batch, results, strict=True):
            if not write.done.cancelled():
                write.done.set_result(result)

    async def _commit(self, batch: list[_Write]) -> list[Any]:
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._thread)
        connection = await in_thread(self._begin)
        try:
            # In a thread, every statement would hand Python's lock to the busy loop and wait to get it back.
            results = _run_together([write.work for write in batch if write.brief], connection)
            results += [await in_thread(write.work, connection) for write in batch if not write.brief]
            await in_thread(connection.connection.commit)
        except Exception:
            await in_thread(connection.connection.rollback)
            raise
        return results

    def _begin(self) -> Connection:
        self._connection = self._connection or self._engine.connect()
        self._connection.connection.cursor().execute("BEGIN IMMEDIATE")
        return self._connection


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self._engine = _engine(path)
        self._loop_thread = threading.get_ident()
        self._readers: dict[int, Connection] = {}
        self._writer = _Writer(self._engine)

    async def read(self, work: Work[T], *, brief: bool = False) -> T:
        # Readers never wait for the writer, so a brief read costs less than the hop to a thread would.
        if brief:
            with contextlib.suppress(NotBrief):
                return self._on_snapshot(work)
        return await asyncio.to_thread(self._on_snapshot, work)

    async def write(self, work: Work[T], *, brief: bool = False) -> T:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._writer.submit(_Write(work, brief, done))
        return await done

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
            self._readers[thread].info["on_event_loop"] = thread == self._loop_thread
        return self._readers[thread]
