"""Looking up the response and item ids that a Responses request refers to."""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection, func, select

from app.store.conversations import RequestScope
from app.store.tables.history import NOT_DELETED, conversations, exchanges, messages

_c, _m = conversations.c, messages.c
_IDS_AT_ONCE = 1000


def response_holders(connection: Connection, response_id: str) -> list[RequestScope]:
    """Find the scopes to which an upstream gave a response id."""
    chosen = select(_c.workspace, _c.agent, _c.key_id).join_from(exchanges, conversations).distinct()
    chosen = chosen.where(exchanges.c.response_id == response_id, NOT_DELETED)
    return [RequestScope(*row) for row in connection.execute(chosen)]


def first_item_holders(connection: Connection, item_ids: Collection[str]) -> dict[str, RequestScope]:
    """Find the scope that stored each item first. Anyone can store a later item under the same id."""
    chosen = select(_m.item_id, _c.workspace, _c.agent, _c.key_id).join_from(messages, conversations)
    chosen = chosen.where(_m.item_id.is_not(None), NOT_DELETED).order_by(_m.pk.desc())
    return {
        item_id: RequestScope(*scope)
        for batch in _batches(item_ids)
        for item_id, *scope in connection.execute(chosen.where(_m.item_id.in_(batch)))
    }


def item_sizes(connection: Connection, scope: RequestScope, item_ids: Collection[str]) -> dict[str, int]:
    """Return the size in bytes of each item with one of these ids, without fetching its body."""
    chosen = (
        select(_m.item_id, func.max(func.length(_m.body)))
        .join_from(messages, conversations)
        .where(_m.item_id.is_not(None), *scope.conditions())
        .group_by(_m.item_id)
    )
    return {
        item_id: size
        for batch in _batches(item_ids)
        for item_id, size in connection.execute(chosen.where(_m.item_id.in_(batch)))
    }


def _batches(ids: Collection[str]) -> Iterator[list[str]]:
    distinct = list(set(ids))
    for start in range(0, len(distinct), _IDS_AT_ONCE):
        yield distinct[start : start + _IDS_AT_ONCE]
