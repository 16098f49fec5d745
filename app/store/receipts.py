"""Receipts, which ensure that a write is stored once, however often it is tried."""

from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection, Executable, delete

from app.store.db.database import upsert
from app.store.db.statements import fetch
from app.store.tables.outages import receipts


class Receipt(NamedTuple):
    """Identifies one write. The time comes first, so that old receipts are adjacent in the index."""

    started_at: float
    nonce: int


@cache
def _claim(dialect: str) -> Executable:
    unchanged = {"attempt": receipts.c.attempt}
    insert = upsert(dialect, receipts).on_conflict_do_update(index_elements=Receipt._fields, set_=unchanged)
    statement: Executable = insert.returning(receipts.c.attempt)
    return statement


def claim(connection: Connection, receipt: Receipt, attempt: int) -> int:
    """Claim a receipt, and return the attempt that holds it: this one, unless an earlier one committed.

    If an earlier attempt's transaction is still open on the server, this waits for it to end.
    """
    [(holder,)] = fetch(connection, _claim(connection.dialect.name), **receipt._asdict(), attempt=attempt)
    return int(holder)


def remove_older(connection: Connection, moment: float) -> None:
    connection.execute(delete(receipts).where(receipts.c.started_at < moment))
