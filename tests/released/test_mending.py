"""Format 0007 could leave messages out of the index, and half of a history beside a main branch."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine

from tests.released.calls import DATABASE, server_with_keys
from tests.released.postgres_copy import copy_to_postgres
from tests.released.stories import WORKSPACE
from tests.support.checks import ok
from tests.support.environment import ROOT

CONVERSATIONS = f"/api/v1/workspaces/{WORKSPACE}/conversations"
DAMAGED = "media-chat"
OWN = f"conversation = (SELECT pk FROM conversations WHERE id = '{DAMAGED}')"
DAMAGE = f"""
INSERT INTO message_search (message_search, rowid, terms)
    SELECT 'delete', pk, terms FROM messages WHERE {OWN};
UPDATE messages SET terms = '§' || conversation || ' ' WHERE {OWN};
CREATE TEMP TABLE slice AS SELECT * FROM messages WHERE {OWN} AND on_main AND position > 0;
UPDATE slice SET pk = NULL, id = 'stray' || id, on_main = 0, created_at = created_at + 60,
    parent_id = CASE position WHEN 1 THEN parent_id ELSE 'stray' || parent_id END;
INSERT INTO messages SELECT * FROM slice;
INSERT INTO message_search (rowid, terms) SELECT pk, terms FROM messages WHERE {OWN};
"""


def copy_at_0007(folder):
    path = shutil.copy(DATABASE, folder / "cutline.db")
    engine = create_engine(f"sqlite:///{path}")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(ROOT / "migrations"))
        command.upgrade(config, "0007")
    engine.dispose()
    return path


def damaged_copy(folder):
    path = copy_at_0007(folder)
    with closing(sqlite3.connect(path)) as database:
        before = database.execute("SELECT count(*) FROM messages").fetchone()[0]
        database.executescript(DAMAGE)
        assert database.execute("SELECT count(*) FROM messages").fetchone()[0] > before
    return path


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_an_upgrade_indexes_the_holes_and_removes_the_slices(request, upstream, tmp_path, database):
    path = damaged_copy(tmp_path)
    url = f"sqlite:///{path}"
    if database == "postgres":
        url = request.getfixturevalue("postgres").new_database()
        copy_to_postgres(path, url, "0007")

    with server_with_keys(tmp_path, upstream, database_url=url) as server:
        found = ok(server.http.get(f"{CONVERSATIONS}/{DAMAGED}/messages", params={"q": "Zürich"}))["data"]
        branches = ok(server.http.get(f"{CONVERSATIONS}/{DAMAGED}/export"))["branches"]

    assert (len(found), branches) == (1, [])
    if database == "sqlite":
        with closing(sqlite3.connect(path)) as connection:
            # This raises if the index and the messages differ.
            connection.execute(
                "INSERT INTO message_search (message_search, rank) VALUES ('integrity-check', 1)"
            )
            assert connection.execute("PRAGMA auto_vacuum").fetchone() == (2,)
