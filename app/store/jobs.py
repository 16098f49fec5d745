"""Summary jobs. A conversation has at most one, for a summary that is being written or has failed."""

import time
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from app.core.history.chain import Position, Turn
from app.store import conversations
from app.store.tables.history import summary_jobs

_MOST_FAILURES = 10
_JOB = select(summary_jobs).filter_by(conversation=bindparam("conversation"))


@dataclass(frozen=True, slots=True)
class Job:
    conversation: int
    lease: str | None
    """Identifies the worker's claim on the job. None while nobody is writing the summary."""
    turn: Turn
    failures: int
    error: str | None
    needs_credential: bool
    """Whether it failed for lack of a caller's credential. A caller who has one can retry it at once."""
    due_at: float
    """When the lease runs out, or the next attempt may start."""
    position: Position
    """Where the messages that it summarizes end."""
    key_id: str | None = None
    """The key whose limits apply, so that they still do when another process takes the job over."""

    @property
    def running(self) -> bool:
        return self.lease is not None and self.due_at > time.time()

    @property
    def retried_unprompted(self) -> bool:
        """Whether the job is retried automatically. Otherwise only a request starts another attempt."""
        return self.failures < _MOST_FAILURES and not self.needs_credential


def of(connection: Connection, conversation: int) -> Job | None:
    row = connection.execute(_JOB, {"conversation": conversation}).first()
    return Job(*row) if row else None


def put(connection: Connection, job: Job) -> None:
    remove(connection, job.conversation)
    connection.execute(insert(summary_jobs), asdict(job))
    conversations.change(connection, job.conversation, marked=True)


def remove(connection: Connection, conversation: int) -> None:
    connection.execute(delete(summary_jobs).filter_by(conversation=conversation))


def renew(connection: Connection, job: Job, until: float) -> bool:
    """Extend a lease. False if the job was cancelled or taken over."""
    held = update(summary_jobs).filter_by(conversation=job.conversation, lease=job.lease)
    return bool(connection.execute(held.values(due_at=until)).rowcount)


def overdue(connection: Connection, moment: float, limit: int) -> list[int]:
    """List the conversations whose job has an expired lease, or is due for an automatic retry."""
    job = summary_jobs.c
    retried = (job.failures < _MOST_FAILURES) & ~job.needs_credential
    due = select(job.conversation).where(job.due_at < moment, job.lease.is_not(None) | retried)
    return list(connection.execute(due.order_by(job.due_at).limit(limit)).scalars())
