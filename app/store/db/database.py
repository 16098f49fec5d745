"""Running work in a transaction, on either database."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import Connection as Connection
from sqlalchemy import Table
from sqlalchemy.dialects import postgresql, sqlite

from app.lanes import Lane

T = TypeVar("T")
Work = Callable[[Connection], T]
"""A transaction's body. It may run in a thread, or more than once, so it must change only the database."""

NO_ANSWER = "no answer in time"
SLOW_SECONDS = 120
"""How long one statement in a slow lane may take."""


class Database(ABC):
    """The interface that SQLite and PostgreSQL both implement."""

    loses_commits = False
    """Whether a write that fails during its commit may have been stored anyway."""

    @abstractmethod
    async def read(self, work: Work[T], lane: Lane) -> T:
        """Run work on one snapshot."""

    @abstractmethod
    async def write(self, work: Work[T], lane: Lane) -> T:
        """Run work, and return once it is durable."""

    @abstractmethod
    async def change_schema(self, work: Work[None]) -> None:
        """Run a migration, for as long as it takes."""

    @abstractmethod
    async def close(self) -> None: ...

    def checkpoint_soon(self) -> None:  # noqa: B027
        """Empty the write-ahead log after the next write. A file shrinks only at such a checkpoint."""

    def is_stuck(self) -> bool:
        """Tell whether this process can no longer write, and only a restart would help."""
        return False


def upsert(dialect: str, table: Table) -> Any:
    """Build an INSERT that takes an ON CONFLICT clause, which both databases spell alike."""
    return (postgresql if dialect == "postgresql" else sqlite).insert(table)
