"""The unit of work. Every transaction of a service goes through it, and routes open none."""

import asyncio
from collections.abc import Callable

from app.store.db.database import Connection, Database, T, Work

_FOLLOW_UPS = "after_commit"


def after_commit(connection: Connection, action: Callable[[], object]) -> None:
    """Have an action run on the event loop once the write under way is durable, even if its caller left."""
    connection.info[_FOLLOW_UPS].append(action)


class UnitOfWork:
    """Runs a function of a connection as one transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, work: Work[T]) -> T:
        return await self._database.read(work)

    async def write(self, work: Work[T]) -> T:
        def with_follow_ups(connection: Connection) -> tuple[T, list[Callable[[], object]]]:
            connection.info[_FOLLOW_UPS] = follow_ups = list[Callable[[], object]]()
            return work(connection), follow_ups

        async def commit() -> T:
            result, follow_ups = await self._database.write(with_follow_ups)
            for action in follow_ups:
                action()
            return result

        return await asyncio.shield(commit())

    async def close(self) -> None:
        await self._database.close()
