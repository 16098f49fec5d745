"""Recent erasures of users and workspaces, so that a request in flight during one stores nothing."""

import time

from sqlalchemy import Connection, bindparam, delete, func, or_, select

from app import names
from app.store.db.database import upsert
from app.store.db.statements import fetch
from app.store.tables.outages import recent_erasures

_e = recent_erasures.c
_SINCE = select(_e.digest).where(
    or_(
        (_e.digest == bindparam("workspace")) & (_e.erased_at >= bindparam("admitted_at")),
        (_e.digest == bindparam("user")) & (_e.erased_at >= bindparam("started_at")),
    )
)
_LOCKS = {
    True: select(func.pg_advisory_xact_lock_shared(func.hashtext(bindparam("workspace")))),
    False: select(func.pg_advisory_xact_lock(func.hashtext(bindparam("workspace")))),
}


def add(connection: Connection, workspace: str, user: str | None) -> None:
    """Record the erasure of a user, or of the whole workspace if `user` is None.

    This waits for the writes that have already checked `covers`, so that the erasure finds what they store.
    """
    _lock(connection, workspace, shared=False)
    now = {"erased_at": time.time()}
    statement = upsert(connection.dialect.name, recent_erasures)
    statement = statement.on_conflict_do_update(index_elements=["digest"], set_=now)
    connection.execute(statement, {"digest": _name(workspace, user and names.user_digest(user)), **now})


def covers(
    connection: Connection, workspace: str, user_digest: str, admitted_at: float, started_at: float
) -> bool:
    """Tell whether a request's workspace was erased since its key was checked, or its user since it began."""
    _lock(connection, workspace, shared=True)
    digests = {"workspace": _name(workspace, ""), "user": _name(workspace, user_digest)}
    return bool(fetch(connection, _SINCE, **digests, admitted_at=admitted_at, started_at=started_at))


def remove_older(connection: Connection, moment: float) -> None:
    connection.execute(delete(recent_erasures).where(_e.erased_at < moment))


def _name(workspace: str, user_digest: str | None) -> str:
    return names.digest(f"{workspace} {user_digest or ''}")


def _lock(connection: Connection, workspace: str, *, shared: bool) -> None:
    # SQLite's writes happen one after another anyway.
    if connection.dialect.name == "postgresql":
        connection.execute(_LOCKS[shared], {"workspace": workspace})
