"""Charges of format 0007 have no project of their own."""

import sqlite3
from contextlib import closing

from tests.released.calls import server_with_keys
from tests.released.postgres_copy import copy_to_postgres
from tests.released.stories import WORKSPACE
from tests.released.test_mending import copy_at_0007
from tests.support.checks import ok
from tests.support.marks import on_both_databases


@on_both_databases
def test_an_upgrade_puts_old_charges_under_their_conversations_project(
    upstream, tmp_path, database, new_database
):
    path = copy_at_0007(tmp_path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE conversations SET project = ? WHERE id = 'media-chat'", ["café".encode()])
    url = f"sqlite:///{path}"
    if database == "postgres":
        copy_to_postgres(path, url := new_database(), "0007")

    with server_with_keys(tmp_path, upstream, database_url=url) as server:
        base = f"/api/v1/workspaces/{WORKSPACE}"
        rows = ok(server.http.get(f"{base}/report", params={"by": "project"}))["data"]
        own = ok(server.http.get(f"{base}/conversations/media-chat/cost"))["requests"]

    requests = {row["group"]: row["requests"] for row in rows}
    assert (requests.keys(), requests["café"]) == ({"café", None}, own)
