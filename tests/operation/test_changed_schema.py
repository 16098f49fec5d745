"""A process is not ready once another version has migrated its database."""

import sqlite3
from contextlib import closing

from alembic.script import ScriptDirectory
from sqlalchemy import text

from app.store.probes import SCHEMA
from tests.operation.rows import execute
from tests.support.checks import failure, ok
from tests.support.environment import ROOT, eventually
from tests.support.marks import on_both_databases

UPGRADE = "UPDATE alembic_version SET version_num = '9999'"


def test_the_schema_that_a_process_needs_is_that_of_the_newest_migration():
    assert ScriptDirectory(str(ROOT / "migrations")).get_current_head() == SCHEMA


@on_both_databases
def test_readiness_fails_and_names_both_schemas(start_server):
    server = start_server()

    execute(server, lambda connection: connection.execute(text(UPGRADE)))

    message = failure(server.http.get("/readyz"), 503, "schema_changed")["message"]
    assert f"schema to 9999, and this process needs {SCHEMA}" in message
    # A restart of the same version would not help, so nothing should ask for one.
    ok(server.http.get("/healthz"))


def test_the_outage_that_a_migration_causes_does_not_hide_the_new_schema(start_server, tmp_path):
    server = start_server(database_url=f"sqlite:///{tmp_path}/cutline.db", database_timeout=0.1)
    with closing(sqlite3.connect(tmp_path / "cutline.db")) as migration, migration:
        migration.execute(UPGRADE)
        failure(server.http.patch("/api/v1/policy", json={"keep_turns": 2}), 503)
        failure(server.http.get("/readyz"), 503, "database_unavailable")

    eventually(lambda: "schema_changed" in server.http.get("/readyz").text, "the new schema to be named")
