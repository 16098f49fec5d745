"""Workspace and agent keys. Only a key's digest is stored."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, insert, select

from app.store.tables.scopes import keys


@dataclass(frozen=True, slots=True)
class KeyRecord:
    id: str
    digest: str
    workspace: str
    hint: str
    agent: str | None
    created_at: float


def add(connection: Connection, key: KeyRecord) -> None:
    connection.execute(insert(keys), asdict(key))


def by_digest(connection: Connection, digest: str) -> KeyRecord | None:
    row = connection.execute(select(keys).filter_by(digest=digest)).first()
    return KeyRecord(*row) if row else None


def in_workspace(connection: Connection, workspace: str, after: str, limit: int) -> list[KeyRecord]:
    query = select(keys).filter_by(workspace=workspace).where(keys.c.id > after)
    return [KeyRecord(*row) for row in connection.execute(query.order_by(keys.c.id).limit(limit))]


def remove(connection: Connection, workspace: str, key_id: str) -> bool:
    return bool(connection.execute(delete(keys).filter_by(workspace=workspace, id=key_id)).rowcount)
