"""Finding the conversations that have been idle for longer than a retention period."""

import time
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from app import jsontext
from app.store.charges import DAY_SECONDS
from app.store.tables.history import NOT_DELETED, conversations
from app.store.tables.scopes import scopes

_c = conversations.c


class Rule(NamedTuple):
    """A retention period and where it applies. An empty name matches every workspace, agent or id."""

    days: float
    workspace: str = ""
    agent: str = ""
    conversation_id: str = ""


def scope_rules(connection: Connection) -> list[Rule]:
    """Read the periods that are set globally, for workspaces and for agents."""
    rows = connection.execute(select(scopes).where(scopes.c.policy != b"{}"))
    days = ((row, jsontext.loads(row.policy).get("retention_days")) for row in rows)
    return [Rule(each, row.workspace, row.agent) for row, each in days if each]


def shortest_own(connection: Connection) -> float | None:
    """Return the shortest period that a conversation sets for itself."""
    chosen = select(func.min(_c.retention_days)).where(_c.retention_days.is_not(None))
    days: float | None = connection.scalar(chosen)
    return days


def idle(connection: Connection, rule: Rule | None, limit: int) -> list[int]:
    """List the primary keys of conversations idle past a rule's period, or past their own if no rule."""
    past_own = _c.retention_days.is_not(None), _c.updated_at < time.time() - _c.retention_days * DAY_SECONDS
    chosen = select(_c.pk).where(NOT_DELETED, *(_past(rule) if rule else past_own))
    return list(connection.scalars(chosen.limit(limit)))


def count_idle(connection: Connection, rule: Rule) -> int:
    return connection.execute(select(func.count(_c.pk)).where(NOT_DELETED, *_past(rule))).scalar_one()


def _past(rule: Rule) -> list[ColumnElement[bool]]:
    names = zip((_c.workspace, _c.agent, _c.id), rule[1:], strict=True)
    return [
        _c.updated_at < time.time() - rule.days * DAY_SECONDS,
        *(column == it for column, it in names if it),
    ]
