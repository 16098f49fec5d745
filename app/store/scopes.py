"""Workspaces, agents and their policies."""

import time

from sqlalchemy import Connection, Row, and_, bindparam, or_, select, update

from app.store.db.database import upsert
from app.store.db.statements import fetch
from app.store.tables.scopes import scopes

_CASCADE = select(scopes.c.workspace, scopes.c.agent, scopes.c.policy).where(
    or_(
        and_(scopes.c.workspace == "", scopes.c.agent == ""),
        and_(scopes.c.workspace == bindparam("workspace"), scopes.c.agent == ""),
        and_(scopes.c.workspace == bindparam("workspace"), scopes.c.agent == bindparam("agent")),
    )
)
_EXISTS = select(scopes.c.agent).filter_by(workspace=bindparam("workspace"), agent=bindparam("agent"))


def cascade(connection: Connection, workspace: str, agent: str) -> tuple[bytes, bytes, bytes]:
    """Read the global, workspace and agent policies, encoded; empty where the scope does not exist."""
    rows = fetch(connection, _CASCADE, workspace=workspace, agent=agent)
    found = {bool(its_workspace) + bool(its_agent): policy for its_workspace, its_agent, policy in rows}
    return found.get(0, b""), found.get(1, b""), found.get(2, b"")


def ensure(connection: Connection, workspace: str, agent: str) -> None:
    """Create a workspace and its agent, unless they exist."""
    if fetch(connection, _EXISTS, workspace=workspace, agent=agent):
        return
    rows = [
        {"workspace": workspace, "agent": name, "policy": b"{}", "created_at": time.time()}
        for name in sorted({"", agent})
    ]
    connection.execute(upsert(connection.dialect.name, scopes).on_conflict_do_nothing(), rows)


def lock_policy(connection: Connection, workspace: str, agent: str) -> bytes:
    query = select(scopes.c.policy).filter_by(workspace=workspace, agent=agent)
    policy: bytes = connection.execute(query.with_for_update()).scalar_one()
    return policy


def set_policy(connection: Connection, workspace: str, agent: str, policy: bytes) -> None:
    connection.execute(update(scopes).filter_by(workspace=workspace, agent=agent).values(policy=policy))


def names(
    connection: Connection, workspace: str | None, only: str | None, after: str, limit: int
) -> list[Row[str, float]]:
    """List a workspace's agents, or list the workspaces if `workspace` is None."""
    name, level = (
        (scopes.c.workspace, scopes.c.agent == "")
        if workspace is None
        else (scopes.c.agent, scopes.c.workspace == workspace)
    )
    query = select(name, scopes.c.created_at).where(level, name != "", name > after)
    if only:
        query = query.where(name == only)
    return list(connection.execute(query.order_by(name).limit(limit)))
