"""On SQLite, writes that wait together share one transaction."""

import asyncio
import sqlite3

import pytest
from sqlalchemy import text

from app import workload
from app.settings import Settings
from app.store.db.opening import connect, migrate


@pytest.fixture
async def store(tmp_path):
    settings = Settings(database_url=f"sqlite:///{tmp_path}/shared.db", demo=True)
    await migrate(settings)
    store = connect(settings)
    await store.write(lambda connection: connection.execute(text("CREATE TABLE notes (number INTEGER)")))
    yield store
    await store.close()


def adding(number, fails=False, long=False):
    def work(connection):
        connection.execute(text("INSERT INTO notes VALUES (:number)"), {"number": number})
        if long:
            workload.spend()
        if fails:
            raise ValueError(number)
        return number

    return work


def numbers(connection):
    return connection.scalars(text("SELECT number FROM notes ORDER BY rowid")).all()


@pytest.mark.parametrize("long", [True, False])
async def test_a_write_that_fails_leaves_nothing_and_spares_the_others(store, long):
    first, second, third = await asyncio.gather(
        store.write(adding(1)),
        store.write(adding(2, fails=True, long=long)),
        store.write(adding(3, long=True)),
        return_exceptions=True,
    )

    assert (first, type(second), third) == (1, ValueError, 3)
    assert await store.read(numbers) == [1, 3]


async def test_each_write_gets_its_own_result(store):
    writes = [store.write(adding(number, long=number % 2 == 0)) for number in range(4)]

    assert await asyncio.gather(*writes) == [0, 1, 2, 3]
    assert sorted(await store.read(numbers)) == [0, 1, 2, 3]


async def test_reads_go_on_while_a_write_waits_for_another_process(store, tmp_path):
    other = sqlite3.connect(tmp_path / "shared.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    writing = asyncio.create_task(store.write(adding(1)))
    await asyncio.sleep(0.05)

    assert await store.read(numbers) == []
    assert not writing.done()
    other.close()
    assert await writing == 1
    assert await store.read(numbers) == [1]
