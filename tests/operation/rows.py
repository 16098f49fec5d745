"""Reaching into a server's database."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import update

from app import lanes
from app.settings import Settings
from app.store.db.opening import connect
from app.store.tables.history import conversations

DAY = 24 * 3600


def execute(server, work, *, read_only=False):
    async def in_transaction():
        database = connect(Settings.model_construct(database_url=server.settings["database_url"]))
        try:
            return await (database.read if read_only else database.write)(work, lanes.REST)
        finally:
            await database.close()

    # In a test of the console, Playwright's event loop has this thread.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, in_transaction()).result()


def let_days_pass(server, days):
    columns = conversations.c
    earlier = {column: column - days * DAY for column in (columns.created_at, columns.updated_at)}
    execute(server, lambda connection: connection.execute(update(conversations).values(earlier)))
