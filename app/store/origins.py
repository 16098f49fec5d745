"""The clients and projects that a workspace's conversations come from."""

from sqlalchemy import Connection, select

from app import workload
from app.store.tables.history import conversations

_NEWEST = 5000


def pairs_in(
    connection: Connection, workspace: str, agent: str | None
) -> list[tuple[str | None, str | None]]:
    """Read each client and project that occur together. The limit bounds the cost, as this is polled."""
    workload.spend()
    c = conversations.c
    chosen = select(c.client, c.project).filter_by(workspace=workspace, **({"agent": agent} if agent else {}))
    newest = chosen.order_by(c.updated_at.desc()).limit(_NEWEST).subquery()
    return [(client, project) for client, project in connection.execute(select(newest).distinct())]
