"""A killed upgrade changes nothing, and the next start upgrades the database whole.

`CUTLINE_TEST_MESSAGES` sets the size, and adds a kill inside each step. At 100000, pass `--timeout 0`, and
`-s` to see the times. The data is copies of the released files, unless `CUTLINE_TEST_RELEASE_0001` or
`CUTLINE_TEST_RELEASE_0007` names that release's `cutline` command, which then writes it.
"""

import hashlib
import os
import re
import sqlite3
import time
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest
from sqlalchemy import inspect, text

from app.store.probes import SCHEMA
from tests.operation.rows import execute
from tests.released import calls, large, second_release
from tests.released.killing import kill_upgrade
from tests.released.postgres_copy import copy_to_postgres
from tests.released.stories import WORKSPACE
from tests.support.checks import ok
from tests.support.conversation import read_all
from tests.support.marks import on_both_databases

SIZE = os.environ.get("CUTLINE_TEST_MESSAGES")
MESSAGES = int(SIZE or 600)
RELEASED = {"0001": calls.DATABASE, "0007": second_release.DATABASE}
LAST_STATEMENT = f"UPDATE alembic_version SET version_num='{SCHEMA}'"
# What an upgrade works out anew or drops, and what a running server sweeps away.
CHANGED_TABLES = {"alembic_version", "backlog", "index_purges", "kept_responses", "receipts"}
CHANGED_COLUMNS = {"0001": {"terms", "title", "resume_key", "learned", "learned_at"}, "0007": {"terms"}}
# Format 0001 indexed this word with its escape, and format 0007 may not have indexed it yet.
WORD, STORED_WORD = "Zürich", re.compile(rb"Z(\\+u00fc|\xc3\xbc)rich")


@on_both_databases
@pytest.mark.parametrize("revision", RELEASED)
def test_an_upgrade_survives_kills_and_loses_nothing(
    start_server, new_database, database, tmp_path, revision
):
    url = new_database()
    _fill(url, revision, tmp_path)
    read = partial(execute, SimpleNamespace(settings={"database_url": url}), read_only=True)
    columns = read(_columns)
    before = read(partial(_digests, columns))
    lasting = {
        table: [name for name in names if name not in CHANGED_COLUMNS[revision]]
        for table, names in columns.items()
        if table not in CHANGED_TABLES
    }
    kept, holders = read(partial(_digests, lasting)), read(_holders)
    assert before["messages"].rows >= MESSAGES

    for statement, count in _kill_points(revision, before["conversations"].rows, len(holders)):
        kill_upgrade(url, statement, count)
        assert (read(_columns), read(partial(_digests, columns))) == (columns, before), statement
    began = time.monotonic()
    server = start_server(database_url=url, prices=second_release.PRICES)
    rows = {table: before[table].rows for table in ("messages", "exchanges", "conversations")}
    print(f"\n{revision} on {database}, {rows}: ready after {time.monotonic() - began:.1f} s")

    def get(route, **params):
        return ok(server.http.get(f"/api/v1/workspaces/{WORKSPACE}{route}", params=params))

    assert {row["id"] for row in read_all(get, "/conversations", q=WORD, limit=1000)} == holders
    assert read(partial(_digests, lasting)) == kept
    assert read(partial(_count, "messages WHERE terms = ''")) == 0
    assert read(partial(_count, "conversations WHERE title_terms = ''")) == 0
    if revision == "0001":
        assert read(partial(_count, "charges WHERE kind = 'chat' AND usd > 0")) == before["exchanges"].rows
    if database == "sqlite":
        server.stop()
        _check_file(url)


def test_a_killed_rewrite_of_the_file_is_done_at_the_next_start(start_server, new_database):
    url = new_database()
    large.multiply(RELEASED["0007"], url.removeprefix("sqlite:///"), MESSAGES)
    read = partial(execute, SimpleNamespace(settings={"database_url": url}), read_only=True)
    digests = partial(_digests, {"messages": ["pk", "conversation", "id", "body"]})
    before = read(digests)

    kill_upgrade(url, "VACUUM")
    assert read(lambda connection: connection.scalar(text("PRAGMA auto_vacuum"))) == 0
    start_server(database_url=url).stop()

    assert read(digests) == before
    _check_file(url)


def _fill(url, revision, folder):
    if program := os.environ.get(f"CUTLINE_TEST_RELEASE_{revision}"):
        large.write_with(program, folder, url, MESSAGES)
    elif url.startswith("sqlite"):
        large.multiply(RELEASED[revision], url.removeprefix("sqlite:///"), MESSAGES)
    else:
        large.multiply(RELEASED[revision], folder / "large.db", MESSAGES)
        copy_to_postgres(folder / "large.db", url, revision)


def _kill_points(revision, conversations, escaped_calls):
    """Inside each step that changes rows, and when nothing is left but the commit."""
    inside = {
        "0001": [
            ("UPDATE messages SET terms", escaped_calls // 2),
            ("UPDATE conversations SET", conversations // 2),
            ("INSERT INTO charges", 1),
        ],
        "0007": [("UPDATE messages SET terms", 1)],
    }
    # The last kill shows a stray commit in any step, so a run of the default size makes no other.
    return [*(inside[revision] if SIZE else []), (LAST_STATEMENT, 1)]


def _columns(connection):
    schema = inspect(connection)
    tables = [name for name in schema.get_table_names() if not name.startswith("message_search")]
    return {table: [column["name"] for column in schema.get_columns(table)] for table in tables}


def _digests(columns, connection):
    """Count and digest each table's rows, in whatever order they come."""
    digests = {}
    for table, names in columns.items():
        rows = connection.execute(text(f"SELECT {', '.join(names)} FROM {table}"))
        each = sorted(hashlib.sha256(repr(tuple(row)).encode()).digest() for row in rows)
        digests[table] = SimpleNamespace(rows=len(each), digest=hashlib.sha256(b"".join(each)).hexdigest())
    return digests


def _holders(connection):
    bodies = text("SELECT c.id, m.body FROM messages m JOIN conversations c ON c.pk = m.conversation")
    return {name for name, body in connection.execute(bodies) if STORED_WORD.search(body)}


def _count(rows, connection):
    return connection.scalar(text(f"SELECT count(*) FROM {rows}"))


def _check_file(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
        assert connection.execute("PRAGMA auto_vacuum").fetchone() == (2,)
        # This raises if the index and the messages differ.
        connection.execute("INSERT INTO message_search (message_search, rank) VALUES ('integrity-check', 1)")
