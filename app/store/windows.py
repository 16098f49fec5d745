"""The models' context windows, as listed by upstreams or learned from their overflow errors."""

import time
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, func, select

from app.core.window import StatedWindow
from app.store.db.database import upsert
from app.store.db.statements import fetch
from app.store.tables.upstream import learned_windows, windows

# A server may have been given a larger window since; finding out again costs one retried request.
_LEARNED_SECONDS = 7 * 24 * 3600
_l = learned_windows.c
_MODEL: dict[str, Any] = {name: bindparam(name) for name in ("upstream", "model")}
_KNOWN = select(
    select(windows.c.listed).filter_by(**_MODEL).scalar_subquery(),
    select(func.min(_l.tokens))
    .where(_l.upstream == _MODEL["upstream"], _l.model == _MODEL["model"], _l.learned_at > bindparam("since"))
    .where((_l.workspace == "") | (_l.workspace == bindparam("workspace")))
    .where((_l.agent == "") | (_l.agent == bindparam("agent")))
    .scalar_subquery(),
)


def known(connection: Connection, upstream: str, model: str, workspace: str, agent: str) -> StatedWindow:
    """Read the listed window, and the smallest that was learned for this scope or one above it."""
    scope = {"workspace": workspace, "agent": agent, "since": time.time() - _LEARNED_SECONDS}
    return StatedWindow(*fetch(connection, _KNOWN, upstream=upstream, model=model, **scope)[0])


def set_listed(connection: Connection, upstream: str, model: str, tokens: int) -> None:
    """Store a listed window. If it has changed, delete the windows learned from earlier errors."""
    before = known(connection, upstream, model, "", "").listed
    if before != tokens:
        _put(connection, windows, upstream=upstream, model=model, listed=tokens)
    if before not in (None, tokens):
        connection.execute(delete(learned_windows).filter_by(upstream=upstream, model=model))


def set_learned(
    connection: Connection, upstream: str, model: str, workspace: str, agent: str, tokens: int
) -> None:
    key = {"upstream": upstream, "model": model, "workspace": workspace, "agent": agent}
    _put(connection, learned_windows, **key, tokens=tokens, learned_at=time.time())


def _put(connection: Connection, table: Table, **values: Any) -> None:
    statement = upsert(connection.dialect.name, table).values(**values)
    connection.execute(statement.on_conflict_do_update(index_elements=table.primary_key, set_=values))
