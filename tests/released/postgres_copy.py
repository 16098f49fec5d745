"""Copying the released SQLite database into PostgreSQL, at the revision that the release had."""

import asyncio

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, func, select
from sqlalchemy.ext.asyncio import create_async_engine

from tests.support.environment import ROOT


def copy_to_postgres(path, url, revision="0001"):
    async def copy():
        engine = create_async_engine(url.replace("postgresql://", "postgresql+asyncpg://"))
        try:
            async with engine.begin() as target:
                await target.run_sync(_create_schema, revision)
                await target.run_sync(_copy_rows, path)
        finally:
            await engine.dispose()

    asyncio.run(copy())


def _create_schema(target, revision):
    config = Config(attributes={"connection": target})
    config.set_main_option("script_location", str(ROOT / "migrations"))
    command.upgrade(config, revision)


def _copy_rows(target, path):
    there, here = MetaData(), MetaData()
    there.reflect(target, only=lambda name, _: name != "alembic_version")
    engine = create_engine(f"sqlite:///{path}")
    with engine.connect() as source:
        here.reflect(source, only=list(there.tables))
        for table in there.sorted_tables:
            if rows := source.execute(select(here.tables[table.name])).mappings().all():
                target.execute(table.insert(), [dict(row) for row in rows])
            if "pk" in table.c:
                sequence = func.pg_get_serial_sequence(table.name, "pk")
                target.execute(select(func.setval(sequence, func.max(table.c.pk))))
    engine.dispose()
