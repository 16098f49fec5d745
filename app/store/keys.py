"""Workspace and agent keys. Only a key's digest is stored."""

from dataclasses import asdict, dataclass, fields

from sqlalchemy import Connection, insert, select, update

from app.store.tables.scopes import keys


@dataclass(frozen=True, slots=True)
class KeyRecord:
    id: str
    digest: str
    workspace: str
    hint: str
    agent: str | None
    created_at: float
    name: str | None = None


_VALID = select(*[keys.c[field.name] for field in fields(KeyRecord)]).where(keys.c.revoked_at.is_(None))


def add(connection: Connection, key: KeyRecord) -> None:
    connection.execute(insert(keys), asdict(key))


def by_digest(connection: Connection, digest: str) -> KeyRecord | None:
    row = connection.execute(_VALID.filter_by(digest=digest)).first()
    return KeyRecord(*row) if row else None


def in_workspace(connection: Connection, workspace: str, after: str, limit: int) -> list[KeyRecord]:
    query = _VALID.filter_by(workspace=workspace).where(keys.c.id > after)
    return [KeyRecord(*row) for row in connection.execute(query.order_by(keys.c.id).limit(limit))]


def names(connection: Connection, workspace: str) -> dict[str, str | None]:
    """Read the name of each key by its id, revoked keys included."""
    rows = connection.execute(select(keys.c.id, keys.c.name).filter_by(workspace=workspace))
    return {row.id: row.name for row in rows}


def revoke(connection: Connection, workspace: str, key_id: str, now: float) -> bool:
    chosen = update(keys).filter_by(workspace=workspace, id=key_id, revoked_at=None)
    # The digest goes too, since a replica of an older version looks at nothing else.
    return bool(connection.execute(chosen.values(revoked_at=now, digest=key_id)).rowcount)
