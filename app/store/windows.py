"""What upstreams have said of their models' windows."""

import time

from sqlalchemy import Connection, bindparam, select

from app.core.window import StatedWindow
from app.store.db.database import upsert
from app.store.db.statements import fetch
from app.store.tables.upstream import windows

# A server may have been given a larger window since; finding out again costs one retried request.
_LEARNED_SECONDS = 7 * 24 * 3600
_KNOWN = select(windows.c.listed, windows.c.learned, windows.c.learned_at).filter_by(
    upstream=bindparam("upstream"), model=bindparam("model")
)


def known(connection: Connection, upstream: str, model: str) -> StatedWindow:
    rows = fetch(connection, _KNOWN, upstream=upstream, model=model)
    if not rows:
        return StatedWindow()
    listed, learned, learned_at = rows[0]
    return StatedWindow(listed, learned if learned and time.time() - learned_at < _LEARNED_SECONDS else None)


def set_listed(connection: Connection, upstream: str, model: str, tokens: int) -> None:
    """Store a listed window. One that has changed outranks what an older error said."""
    before = known(connection, upstream, model)
    if before.listed != tokens:
        _set(connection, upstream, model, listed=tokens, learned=None if before.listed else before.learned)


def set_learned(connection: Connection, upstream: str, model: str, tokens: int) -> None:
    _set(connection, upstream, model, learned=tokens, learned_at=time.time())


def _set(connection: Connection, upstream: str, model: str, **values: float | None) -> None:
    statement = upsert(connection.dialect.name, windows).values(upstream=upstream, model=model, **values)
    connection.execute(statement.on_conflict_do_update(index_elements=["upstream", "model"], set_=values))
