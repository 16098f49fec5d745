"""The release indexed a call's arguments with their escapes. An upgrade indexes them as people read them."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.released.calls import DATABASE, server_with_keys
from tests.released.postgres_copy import copy_to_postgres
from tests.released.stories import WORKSPACE
from tests.support.checks import ok

CONVERSATIONS = f"/api/v1/workspaces/{WORKSPACE}/conversations"
DRAFT = "cleared-outputs-chat"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def upgraded(request, upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgraded")
    copy = shutil.copy(DATABASE, folder / "cutline.db")
    _leave_a_draft(copy)
    url = f"sqlite:///{copy}"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").new_database()
        copy_to_postgres(copy, url)
    with server_with_keys(folder, upstream, database_url=url) as server:
        yield server


def _leave_a_draft(path):
    """Turn a conversation with calls into what an interrupted import leaves: it has no workspace or API."""
    with closing(sqlite3.connect(path)) as connection, connection:
        change = "UPDATE conversations SET workspace = '', api = '' WHERE id = ?"
        assert connection.execute(change, [DRAFT]).rowcount == 1


def released_calls(conversation):
    query = (
        "SELECT m.id FROM messages m JOIN conversations c ON c.pk = m.conversation "
        "WHERE c.id = ? AND m.terms LIKE '%nsecond%'"
    )
    with closing(sqlite3.connect(f"{DATABASE.as_uri()}?immutable=1", uri=True)) as connection:
        return [message_id for (message_id,) in connection.execute(query, [conversation])]


def test_a_call_is_found_by_its_words_and_keeps_its_id(upgraded, api):
    def found(query):
        rows = ok(upgraded.http.get(f"{CONVERSATIONS}/media-{api}/messages", params={"q": query}))["data"]
        return [row["id"] for row in rows]

    [call] = released_calls(f"media-{api}")

    assert [found(query) for query in ("second", "Zürich", "🍐", "first row")] == [[call]] * 4
    assert found("nsecond") == found("u00fcrich") == []


@pytest.mark.parametrize("upgraded", ["sqlite"], indirect=True)
def test_sqlites_index_agrees_with_the_messages(upgraded):
    with closing(sqlite3.connect(upgraded.folder / "cutline.db")) as connection, connection:
        # This raises if the two differ.
        connection.execute("INSERT INTO message_search (message_search, rank) VALUES ('integrity-check', 1)")
        holders = connection.execute(
            "SELECT count(*) FROM message_search WHERE message_search MATCH 'zurich'"
        )
        assert holders.fetchone() == (3,)
