"""Finding out whether the database can be read and written, and still has this version's schema."""

import os

from sqlalchemy import Connection, column, delete, insert, select, table

from app.errors import CutlineError
from app.store.tables.outages import probes
from app.store.tables.scopes import scopes

# The newest migration. It is not read from their folder, which an upgrade replaces under a running process.
SCHEMA = "0011"
_STORED_SCHEMA = select(table("alembic_version", column("version_num")))
# A nearly full disk still takes a few bytes, so a probe is larger than most exchanges.
_BALLAST_BYTES = 256 * 1024


class SchemaChanged(CutlineError):
    status, type, code = 503, "api_error", "schema_changed"


def stored_schema(connection: Connection) -> str | None:
    """Return the number of the last migration that ran on the database."""
    number: str | None = connection.scalar(_STORED_SCHEMA)
    return number


def read(connection: Connection) -> None:
    """Read a row. Raises SchemaChanged if the database has been migrated since this process started."""
    if (stored := stored_schema(connection)) != SCHEMA:
        raise SchemaChanged(
            f"Another version of Cutline has changed the database's schema to {stored}, and this process "
            f"needs {SCHEMA}. Restart it with the newer of the two versions."
        )
    connection.execute(select(scopes.c.created_at).limit(1))


def write(connection: Connection) -> None:
    """Take up room and free it again. The bytes are random, since PostgreSQL compresses."""
    added = insert(probes).returning(probes.c.pk)
    pk = connection.execute(added, {"ballast": os.urandom(_BALLAST_BYTES)}).scalar_one()
    connection.execute(delete(probes).filter_by(pk=pk))
