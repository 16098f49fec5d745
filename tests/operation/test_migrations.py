"""The migrations build the schema that the code uses, and an unknown schema is left alone."""

import sqlite3
from contextlib import closing

from tests.operation.programs import run
from tests.operation.refusal import refusal
from tests.support.environment import ROOT
from tests.support.marks import on_both_databases


@on_both_databases
def test_a_migrated_database_matches_the_tables(server, tmp_path):
    env = {"CUTLINE_DATABASE_URL": server.settings["database_url"]}
    printed = run("alembic", "--config", ROOT / "alembic.ini", "check", cwd=tmp_path, env=env)
    assert "No new upgrade operations detected" in printed


def test_a_database_of_a_newer_version_is_refused(start_server, tmp_path):
    with closing(sqlite3.connect(tmp_path / "newer.db")) as database:
        database.executescript(
            "CREATE TABLE alembic_version (version_num TEXT); INSERT INTO alembic_version VALUES ('9999');"
        )

        line = refusal(start_server(wait=False, database_url=f"sqlite:///{tmp_path}/newer.db"))

        assert "newer Cutline" in line
        assert database.execute("SELECT name FROM sqlite_master").fetchall() == [("alembic_version",)]
