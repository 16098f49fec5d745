"""Workspace and agent keys. Only a key's digest is stored."""

from dataclasses import asdict, dataclass, fields

from sqlalchemy import Connection, Double, Integer, bindparam, case, insert, select, update

from app.store.db.statements import fetch
from app.store.tables.scopes import keys
from app.views.access import KeyAccess


@dataclass(frozen=True, slots=True)
class KeyRecord:
    id: str
    digest: str
    workspace: str
    hint: str
    agent: str | None
    created_at: float
    name: str | None = None
    access: KeyAccess = "full"
    expires_at: float | None = None
    models: bytes | None = None
    """A JSON list of globs."""
    monthly_usd: float | None = None
    spent_month: int = 0
    spent_usd: float = 0


_ALL = select(*[keys.c[field.name] for field in fields(KeyRecord)])
_VALID = _ALL.where(keys.c.revoked_at.is_(None))
_MONTH = bindparam("month", type_=Integer)
_SPEND = (
    update(keys)
    .where(keys.c.id == bindparam("key_id"), keys.c.spent_month <= _MONTH)
    .values(
        spent_usd=case((keys.c.spent_month == _MONTH, keys.c.spent_usd), else_=0)
        + bindparam("usd", type_=Double),
        spent_month=_MONTH,
    )
    .returning(keys.c.spent_usd)
)


def add(connection: Connection, key: KeyRecord) -> None:
    connection.execute(insert(keys), asdict(key))


def by_digest(connection: Connection, digest: str) -> KeyRecord | None:
    row = connection.execute(_VALID.filter_by(digest=digest)).first()
    return KeyRecord(*row) if row else None


def by_id(connection: Connection, key_id: str) -> KeyRecord | None:
    """Read a key, even if it has been revoked."""
    row = connection.execute(_ALL.filter_by(id=key_id)).first()
    return KeyRecord(*row) if row else None


def add_spending(connection: Connection, key_id: str, month: int, usd: float) -> float | None:
    """Add to what a key has spent in a month, and return the total. None if a later month has begun."""
    rows = fetch(connection, _SPEND, key_id=key_id, month=month, usd=usd)
    return float(rows[0][0]) if rows else None


def in_workspace(connection: Connection, workspace: str, after: str, limit: int) -> list[KeyRecord]:
    query = _VALID.filter_by(workspace=workspace).where(keys.c.id > after)
    return [KeyRecord(*row) for row in connection.execute(query.order_by(keys.c.id).limit(limit))]


def names(connection: Connection, workspace: str) -> dict[str, str | None]:
    """Read the name of each key by its id, revoked keys included."""
    rows = connection.execute(select(keys.c.id, keys.c.name).filter_by(workspace=workspace))
    return {row.id: row.name for row in rows}


def revoke(connection: Connection, workspace: str, key_id: str, now: float) -> bool:
    chosen = update(keys).filter_by(workspace=workspace, id=key_id, revoked_at=None)
    # The digest is overwritten too, since a replica running an older version does not check `revoked_at`.
    return bool(connection.execute(chosen.values(revoked_at=now, digest=key_id)).rowcount)
