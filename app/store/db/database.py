"""Running work in a transaction, on either database."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import Connection as Connection
from sqlalchemy import Table
from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")
Work = Callable[[Connection], T]
"""It may run on another thread, and more than once, so it changes nothing outside the database."""

UNAVAILABLE = "The database is unavailable. Nothing was stored; try again shortly."


class Database(ABC):
    """Runs work in a transaction, on the event loop or off it as `workload` rules."""

    @abstractmethod
    async def read(self, work: Work[T]) -> T:
        """Run work on one snapshot."""

    @abstractmethod
    async def write(self, work: Work[T]) -> T:
        """Run work, and return once it is durable. Cancelling the caller does not interrupt it."""

    @abstractmethod
    async def change_schema(self, work: Work[None]) -> None:
        """Run a migration, on a plain connection and for as long as it takes."""

    @abstractmethod
    async def close(self) -> None: ...


def upsert(dialect: str, table: Table) -> Any:
    """Build an INSERT that takes an ON CONFLICT clause, which both databases spell alike."""
    return (postgresql if dialect == "postgresql" else sqlite).insert(table)
