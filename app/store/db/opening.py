"""Finding the database that the settings name, and bringing its schema up to date."""

from pathlib import Path

from platformdirs import user_data_path
from sqlalchemy import Connection, inspect, make_url, text
from sqlalchemy.exc import SQLAlchemyError

from app import lanes
from app.errors import DatabaseUnavailable
from app.settings import Settings, StartupError
from app.store import probes
from app.store.db.database import Database

_MIGRATION_LOCK = 0x6375746C696E65  # "cutline"


async def migrate(settings: Settings, *, reader: bool = False) -> None:
    """Bring the schema up to date. A `reader` first looks whether it must, so that it needs no write lock."""
    try:
        database = connect(settings)
        try:
            if not (reader and await database.read(_is_current, lanes.REST)):
                await database.change_schema(_upgrade)
        finally:
            await database.close()
    except (DatabaseUnavailable, SQLAlchemyError, OSError, ValueError) as error:
        cause = error.__cause__ or error
        reason = str(getattr(cause, "orig", None) or cause).partition("\n")[0] or "no answer"
        raise StartupError(f"CUTLINE_DATABASE_URL: cannot open the database: {reason}") from None


def connect(settings: Settings) -> Database:
    """Open the database. Each driver is imported only by those who use it, which keeps start-up short."""
    url = settings.database_url
    if url and url.startswith("postgres"):
        from app.store.db.postgres import Postgres

        return Postgres(url, settings.database_pool_size, settings.database_timeout)

    from app.store.db.sqlite import Sqlite

    default = user_data_path("cutline") / ("demo.db" if settings.demo else "cutline.db")
    path = Path(make_url(url).database or "").expanduser() if url else default
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Sqlite(path, 2 * settings.database_timeout)


def _migrations() -> Path:
    package = Path(__file__).parents[2]
    # A wheel holds the migrations inside the package; a checkout holds them beside it.
    return package / "migrations" if (package / "migrations").is_dir() else package.parent / "migrations"


def _is_current(connection: Connection) -> bool:
    is_migrated = inspect(connection).has_table("alembic_version")
    return is_migrated and probes.stored_schema(connection) == probes.SCHEMA


def _upgrade(connection: Connection) -> None:
    # Replicas that start together take turns. On SQLite the write transaction itself is the lock.
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    if not _is_current(connection):
        _run_migrations(connection)


def _run_migrations(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise StartupError(f"The database was written by a newer Cutline: {error}") from None
