"""Alembic's entry point. The service passes its connection; the `alembic` command opens its own."""

import asyncio
from typing import Any

from alembic import context
from sqlalchemy import Connection

from app.settings import load_settings
from app.store.db.opening import connect
from app.store.tables import metadata


def run(connection: Connection) -> None:
    def compared(item: Any, name: str | None, *_: Any) -> bool:
        """Each database has a full-text index of its own kind, which the other must not look for."""
        on_sqlite = connection.dialect.name == "sqlite"
        return not (on_sqlite and name and name.startswith(("message_search", "messages_by_terms")))

    # Unless told that SQLite's DDL is transactional, Alembic commits after each step, and gives up the lock.
    context.configure(
        connection=connection,
        target_metadata=metadata,
        include_object=compared,
        render_as_batch=True,
        transactional_ddl=True,
    )
    context.run_migrations()


async def run_from_settings() -> None:
    database = connect(load_settings())
    try:
        await database.change_schema(run)
    finally:
        await database.close()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    asyncio.run(run_from_settings())
