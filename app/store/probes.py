"""Finding out whether the database can be read and written."""

import os

from sqlalchemy import Connection, delete, insert, select

from app.store.tables.outages import probes
from app.store.tables.scopes import scopes

# A nearly full disk still takes a few bytes, so a probe is larger than most exchanges.
_BALLAST_BYTES = 256 * 1024


def read(connection: Connection) -> None:
    connection.execute(select(scopes.c.created_at).limit(1))


def write(connection: Connection) -> None:
    """Take up room and free it again. The bytes are random, since PostgreSQL compresses."""
    added = insert(probes).returning(probes.c.pk)
    pk = connection.execute(added, {"ballast": os.urandom(_BALLAST_BYTES)}).scalar_one()
    connection.execute(delete(probes).filter_by(pk=pk))
