"""A long history is stored whole or not at all, and every message of it is found."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select, text

from app.store.tables import history as tables
from tests.operation.rows import execute
from tests.support.checks import ok
from tests.support.marks import on_both_databases


def history(messages=3000, word="note"):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": f"{word}{n} and some words"} for n in range(messages)]


def count(server, table):
    # On SQLite a write could wait for the lock until the whole import is over.
    query = select(func.count()).select_from(table)
    return execute(server, lambda connection: connection.scalar(query), read_only=True)


@on_both_databases
@pytest.mark.parametrize("route", ["proxy", "import", "existing id"])
def test_it_is_stored_in_order_found_and_continued(converse, route):
    chat = converse()
    chat.policy(keep_turns=2)
    chat.transcript = history()
    if route == "existing id":
        ok(chat.rest("PUT", body={"messages": chat.transcript[:2]}), 201)
    if route == "import":
        ok(chat.rest("PUT", body={"messages": chat.transcript}), 201)
    chat.talk(2)

    assert chat.stored() == chat.transcript
    assert (chat.get()["turns"], chat.get("/export")["branches"]) == (1502, [])
    for position in (0, 1500, 2999):
        assert [row["message"] for row in chat.messages(q=f"note{position}")] == [chat.transcript[position]]


@on_both_databases
def test_what_a_dead_process_left_unindexed_is_recalled_and_found(start_server, converse, database):
    server = start_server()
    chat, other = (converse(server=server, id=id) for id in ("chat", "other"))
    chat.policy(keep_turns=1, recall_tokens=200)
    for each in (chat, other):
        each.transcript = history(600)
        ok(each.rest("PUT", body={"messages": each.transcript}))
    # The server indexes by itself only after a write of its own, so it is first left with nothing to do.
    server.restart()
    assert (
        len(ok(server.http.get(f"{chat.workspace_path}/conversations", params={"q": "note1"}))["data"]) == 2
    )
    if database == "sqlite":
        wipe = text("INSERT INTO message_search (message_search) VALUES ('delete-all')")
        execute(server, lambda connection: connection.execute(wipe))
    execute(server, lambda connection: connection.execute(text("UPDATE messages SET terms = ''")))

    assert "note400" in other.say("What of note400?").sent.recalled
    assert [row["position"] for row in chat.messages(q="note501 words")] == [501]


@on_both_databases
def test_an_edit_that_another_process_stores_during_indexing_is_found_whole(start_server, converse):
    first = start_server()
    servers, chat = [first, start_server(database_url=first.settings["database_url"])], converse(server=first)
    chat.policy(keep_turns=1)

    for chat.server, word in zip(servers, ("red", "blue"), strict=True):
        chat.transcript = [*history(2), *history(1500, word)]
        chat.say()

    assert len(chat.messages(q="some words")) == 1502


@on_both_databases
def test_an_old_branch_and_a_fork_come_back_whole(converse):
    chat, anonymous = converse(), converse(id=None)
    chat.policy(keep_turns=1)
    for word in ("red", "blue", "red"):
        chat.transcript = [*history(2), *history(1300, word)]
        chat.say()
    anonymous.transcript = history(200)
    anonymous.talk(2)
    original = anonymous.id
    anonymous.rewind(0)
    anonymous.say("Another question")

    assert chat.stored() == chat.transcript
    assert (anonymous.stored(), anonymous.id != original) == (anonymous.transcript, True)
    assert [row["position"] for row in anonymous.messages(q="note150")] == [150]


@on_both_databases
def test_of_two_that_race_for_an_id_one_wins_and_the_other_leaves_nothing(start_server, converse):
    chat = converse(server=(server := start_server()))
    rivals = [history(word="red"), history(word="blue")]

    with ThreadPoolExecutor() as pool:
        statuses = list(pool.map(lambda said: chat.rest("PUT", body={"messages": said}).status_code, rivals))

    assert sorted(statuses) == [201, 409]
    assert chat.stored() == rivals[statuses.index(201)]
    assert (count(server, tables.conversations), count(server, tables.messages)) == (1, 3000)


@on_both_databases
def test_a_history_whose_write_fails_at_its_end_leaves_nothing(start_server, converse):
    chat = converse(server=(server := start_server()))
    chat.policy(keep_turns=1)
    chat.say()
    # The charge is written after the messages.
    execute(server, lambda connection: connection.execute(text("ALTER TABLE charges RENAME TO elsewhere")))
    chat.transcript += history()

    assert chat.post().status_code == 500

    assert count(server, tables.messages) == 2
