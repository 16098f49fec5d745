"""SQLite, with concurrent readers and one writer that commits all waiting writes in one transaction."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from app import lanes
from app.errors import DatabaseUnavailable
from app.lanes import Lane
from app.logs import log
from app.store.db.database import SLOW_SECONDS, Database, T, Work

_USUAL_LOG_BYTES = 4 * 2**20
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    "secure_delete=ON",
    "temp_store=MEMORY",
    f"journal_size_limit={_USUAL_LOG_BYTES}",
)
# A process that starts while another migrates waits for it. A migration may sort more than memory holds.
_MIGRATION_PRAGMAS = ("busy_timeout=3600000", "temp_store=FILE")
# With the default of 2 MB, a long history would write the same index pages to the log again and again.
_WRITER_CACHE_KIB = 16_000
_STEPS_BETWEEN_CANCEL_CHECKS = 1_000_000
_LONGEST_CHECKPOINT_WAIT_MS = 1000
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
        pool_size=0,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.set_progress_handler(lanes.is_cancelled, _STEPS_BETWEEN_CANCEL_CHECKS)
        _set_pragmas(connection, _PRAGMAS)

    return engine


def _set_pragmas(connection: sqlite3.Connection, pragmas: Iterable[str]) -> None:
    for pragma in pragmas:
        connection.execute(f"PRAGMA {pragma}")


def _execute(connection: Connection, statement: str) -> Any:
    return connection.connection.cursor().execute(statement).fetchone()


@contextlib.contextmanager
def _outage_translated() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        cause: Any = getattr(error, "orig", error)
        # The low byte is the primary result code. The messages for these codes are fixed, and quote no row.
        if getattr(cause, "sqlite_errorcode", 0) & 0xFF not in _OUTAGES:
            raise
        raise DatabaseUnavailable(f"{cause} ({cause.sqlite_errorname})") from error


@dataclass(slots=True)
class _QueuedWrite:
    work: Work[Any]
    on_loop: bool
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None

    def apply(self, connection: Connection) -> None:
        """Run the work inside a savepoint, so that its failure does not undo the rest of the batch."""
        _execute(connection, "SAVEPOINT write")
        try:
            with _outage_translated():
                self.result = lanes.call(partial(self.work, connection))
        except DatabaseUnavailable:
            raise
        except Exception as error:
            self.error = error
            _execute(connection, "ROLLBACK TO write")
        _execute(connection, "RELEASE write")

    def report(self, batch_error: Exception | None) -> None:
        if self.done.cancelled():
            return
        if error := self.error or batch_error:
            self.done.set_exception(error)
        else:
            self.done.set_result(self.result)


class _Writer:
    """Commits writes in batches. It waits for the lock and the disk in its own thread, never on the loop."""

    def __init__(self, engine: Engine, path: Path) -> None:
        self._engine = engine
        self._log_file = path.resolve().with_name(f"{path.resolve().name}-wal")
        self.log_limit = 2 * _USUAL_LOG_BYTES
        self._connection: Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sqlite-writer")
        self._waiting: list[_QueuedWrite] = []
        self._task: asyncio.Task[None] | None = None
        self.busy_since: float | None = None
        """When the batch that is under way began."""

    def submit(self, work: Work[T], *, on_loop: bool) -> asyncio.Future[T]:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_QueuedWrite(work, on_loop, done))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._write_waiting())
        return done

    def in_thread(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    async def close(self) -> None:
        if self._task:
            await asyncio.wait([self._task])
        self._thread.shutdown()
        if self._connection:
            self._connection.close()

    async def _write_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting, self.busy_since = self._waiting, [], time.monotonic()
            failure, log_bytes = None, 0
            try:
                with _outage_translated():
                    log_bytes = await self._commit(batch)
            except Exception as error:
                failure = error
            for write in batch:
                write.report(failure)
            if log_bytes > self.log_limit:
                await self.in_thread(self._empty_log, log_bytes)
        self.busy_since = None

    async def _commit(self, batch: list[_QueuedWrite]) -> int:
        """Commit a batch, and return the size of the write-ahead log."""
        connection = await self.in_thread(self._begin)

        def finish() -> int:
            for write in batch:
                if not write.on_loop:
                    write.apply(connection)
            connection.connection.commit()
            return self._log_bytes()

        try:
            for write in batch:
                if write.on_loop:
                    write.apply(connection)
            return await self.in_thread(finish)
        except BaseException:
            await self.in_thread(connection.connection.rollback)
            raise

    def _begin(self) -> Connection:
        if not self._connection:
            self._connection = self._engine.connect()
            _execute(self._connection, f"PRAGMA cache_size=-{_WRITER_CACHE_KIB}")
        _execute(self._connection, "BEGIN IMMEDIATE")
        return self._connection

    def _log_bytes(self) -> int:
        with contextlib.suppress(OSError):
            return self._log_file.stat().st_size
        return 0

    def _empty_log(self, size: int) -> None:
        """Truncate the write-ahead log, holding up writes until the current readers end.

        With readers that always overlap, the log would otherwise only grow. The wait is longer for a larger
        log. If a reader outlasts it, the next attempt comes after the log has grown by another 8 MB.
        """
        wait = min(100 * size // _USUAL_LOG_BYTES, _LONGEST_CHECKPOINT_WAIT_MS)
        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(sqlite3.connect(self._engine.url.database or "", wait / 1000)) as connection,
        ):
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.log_limit = self._log_bytes() + 2 * _USUAL_LOG_BYTES


class Sqlite(Database):
    def __init__(self, path: Path, busy_seconds: float) -> None:
        self._engine = _engine(path, busy_seconds)
        self._loop_reader: Connection | None = None
        self._writer = _Writer(self._engine, path)
        self._stuck_seconds = busy_seconds + SLOW_SECONDS

    async def read(self, work: Work[T], lane: Lane) -> T:
        with _outage_translated():
            if lane is not lanes.LOOP:
                return await lane.run(partial(self._read_in_thread, work))
            self._loop_reader = self._loop_reader or self._engine.connect()
            return _on_snapshot(self._loop_reader, work)

    async def write(self, work: Work[T], lane: Lane) -> T:
        return await self._writer.submit(work, on_loop=lane is lanes.LOOP)

    async def change_schema(self, work: Work[None]) -> None:
        event.listen(self._engine, "connect", lambda new, _: _set_pragmas(new, _MIGRATION_PRAGMAS))
        await self._writer.submit(work, on_loop=False)
        await self._writer.in_thread(self._allow_shrinking)

    def checkpoint_soon(self) -> None:
        self._writer.log_limit = 0

    def is_stuck(self) -> bool:
        since = self._writer.busy_since
        return since is not None and time.monotonic() - since > self._stuck_seconds

    async def close(self) -> None:
        await self._writer.close()
        if self._loop_reader:
            self._loop_reader.close()
        self._engine.dispose()

    def _read_in_thread(self, work: Work[T]) -> T:
        with self._engine.connect() as connection:
            return _on_snapshot(connection, work)

    def _allow_shrinking(self) -> None:
        """Turn on incremental vacuuming, so that the file can shrink. This rewrites the file once."""
        with self._engine.connect() as connection:
            try:
                if _execute(connection, "PRAGMA auto_vacuum") == (0,):
                    _execute(connection, "PRAGMA auto_vacuum=INCREMENTAL")
                    _execute(connection, "VACUUM")
            except sqlite3.OperationalError as error:
                # The rewrite needs room for two more copies. The database works without it.
                log.warning("database not rewritten", extra={"fields": {"cause": str(error)}})


def _on_snapshot(connection: Connection, work: Work[T]) -> T:
    _execute(connection, "BEGIN")
    try:
        return lanes.call(partial(work, connection))
    finally:
        connection.connection.rollback()
