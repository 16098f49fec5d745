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

NO_ANSWER = "no answer in time"
LONG_SECONDS = 120
"""How long one statement of long work, such as an import, may take."""


class Database(ABC):
    """Runs work in a transaction, on the event loop or off it as `workload` rules."""

    loses_commits = False
    """Whether a write that fails at its commit may have landed all the same."""

    @abstractmethod
    async def read(self, work: Work[T]) -> T:
        """Run work on one snapshot."""

    @abstractmethod
    async def write(self, work: Work[T]) -> T:
        """Run work, and return once it is durable."""

    @abstractmethod
    async def change_schema(self, work: Work[None]) -> None:
        """Run a migration, on a plain connection and for as long as it takes."""

    @abstractmethod
    async def close(self) -> None: ...


def upsert(dialect: str, table: Table) -> Any:
    """Build an INSERT that takes an ON CONFLICT clause, which both databases spell alike."""
    return (postgresql if dialect == "postgresql" else sqlite).insert(table)
