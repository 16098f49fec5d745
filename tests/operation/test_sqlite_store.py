"""The SQLite store, in this process. Writes that wait together share one transaction."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import text

from app import lanes
from app.core.history.branch import History
from app.dialects import DIALECTS
from app.dialects.chaining import chain_history
from app.settings import Settings
from app.store import conversations, messages
from app.store.db.opening import connect, migrate


@pytest.fixture
async def store(tmp_path):
    settings = Settings(database_url=f"sqlite:///{tmp_path}/shared.db", demo=True)
    await migrate(settings)
    store = connect(settings)
    await store.write(
        lambda connection: connection.execute(text("CREATE TABLE notes (number INTEGER)")), lanes.REST
    )
    yield store
    await store.close()


def adding(number, fails=False):
    def work(connection):
        connection.execute(text("INSERT INTO notes VALUES (:number)"), {"number": number})
        if fails:
            raise ValueError(number)
        return number

    return work


def numbers(connection):
    return connection.scalars(text("SELECT number FROM notes ORDER BY rowid")).all()


@pytest.mark.parametrize("lane", [lanes.LOOP, lanes.REST], ids=["loop", "thread"])
async def test_a_write_that_fails_leaves_nothing_and_spares_the_others(store, lane):
    runs = []
    first, second, third, _ = await asyncio.gather(
        store.write(adding(1), lanes.LOOP),
        store.write(adding(2, fails=True), lane),
        store.write(adding(3), lanes.REST),
        store.write(runs.append, lanes.LOOP),
        return_exceptions=True,
    )

    assert (first, type(second), third, len(runs)) == (1, ValueError, 3, 1)
    assert await store.read(numbers, lanes.LOOP) == [1, 3]


async def test_each_write_gets_its_own_result(store):
    writes = [store.write(adding(number), (lanes.LOOP, lanes.REST)[number % 2]) for number in range(4)]

    assert await asyncio.gather(*writes) == [0, 1, 2, 3]
    assert sorted(await store.read(numbers, lanes.REST)) == [0, 1, 2, 3]


async def test_the_log_shrinks_once_a_long_read_has_ended(store, tmp_path):
    def add_megabyte(connection):
        connection.execute(text("INSERT INTO notes VALUES (zeroblob(1024 * 1024))"))

    async def log_megabytes_after(writes):
        for _ in range(writes):
            await store.write(add_megabyte, lanes.REST)
        return (tmp_path / "shared.db-wal").stat().st_size / 2**20

    with closing(sqlite3.connect(tmp_path / "shared.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM notes").fetchall()
        assert await log_megabytes_after(12) > 12

    assert await log_megabytes_after(2) <= 4


async def test_a_branch_off_the_main_one_is_read_in_a_few_queries(store):
    bodies = [b'{"role":"user","content":"%d"}' % number for number in range(3000)]
    history, queries = History(chain_history(DIALECTS["chat"], bodies, 0, {}).metas, bodies), []

    def store_and_read(connection):
        blank = dict.fromkeys(("id", "workspace", "agent", "api", "user_digest", "resume_key", "title"), "x")
        pk = conversations.create(connection, history, **blank, policy=b"", latest=b"", totals=b"").pk
        messages.add(connection, pk, history, 0, lambda _: None)
        messages.leave_main(connection, pk, 7)
        connection.connection.driver_connection.set_trace_callback(queries.append)
        return messages.history_through(connection, pk, history.last.id).read(0, 3000)

    assert await store.write(store_and_read, lanes.REST) == (history.metas, bodies)
    assert len(queries) < 20


async def test_reads_go_on_while_a_write_waits_for_another_process(store, tmp_path):
    other = sqlite3.connect(tmp_path / "shared.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    writing = asyncio.create_task(store.write(adding(1), lanes.LOOP))
    await asyncio.sleep(0.05)

    assert await store.read(numbers, lanes.LOOP) == []
    assert not writing.done()
    other.close()
    assert await writing == 1
    assert await store.read(numbers, lanes.LOOP) == [1]
