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


class NotBrief(Exception):
    """Raised by `take_time`, for the database to run the read again where it holds nobody up."""


def take_time(connection: Connection) -> None:
    """For a read that was promised to be brief, and finds that it has more to do."""
    if connection.info.get("on_event_loop"):
        raise NotBrief


class Database(ABC):
    @abstractmethod
    async def read(self, work: Work[T], *, brief: bool = False) -> T:
        """Run on one snapshot. `brief` promises that the work is a few index look-ups."""

    @abstractmethod
    async def write(self, work: Work[T], *, brief: bool = False) -> T:
        """Returns once the work is durable. Cancelling the caller does not interrupt it.

        `brief` promises that the work changes only a few rows, and neither deletes nor searches messages.
        """

    @abstractmethod
    async def close(self) -> None: ...


def upsert(dialect: str, table: Table) -> Any:
    """An INSERT that takes an ON CONFLICT clause, which both databases spell alike."""
    return (postgresql if dialect == "postgresql" else sqlite).insert(table)
