"""A long new history is stored in many writes, and still appears whole or not at all."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from app.store.tables import history as tables
from tests.operation.rows import execute, let_days_pass
from tests.support.checks import ok
from tests.support.environment import eventually
from tests.support.marks import on_both_databases


def history(messages=3000, word="note"):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": f"{word}{n} and some words"} for n in range(messages)]


def count(server, table):
    return execute(server, lambda connection: connection.scalar(select(func.count()).select_from(table)))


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


def test_indexing_that_a_crash_cut_short_is_finished_before_a_search(start_server, converse):
    server = start_server()
    chat = converse(server=server)
    chat.policy(keep_turns=1, recall_tokens=200)
    chat.transcript = history(8000)
    chat.say()
    server.kill()
    assert count(server, tables.backlog)

    server.start()
    assert "note7000" in chat.say("What of note7000?").sent.recalled
    assert [row["position"] for row in chat.messages(q="note7001 words")] == [7001]
    assert not count(server, tables.backlog)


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
def test_what_a_crash_leaves_is_never_shown_and_is_removed_later(start_server, converse):
    server = start_server()
    whole, broken = (converse(server=server, id=id) for id in ("whole", "broken"))
    whole.say()
    with ThreadPoolExecutor() as pool:
        pool.submit(broken.rest, "PUT", body={"messages": history(20_000)})
        eventually(lambda: count(server, tables.messages) > 2, "the first slice")
        server.kill()

    server.start()
    assert count(server, tables.messages) > 2
    assert broken.rest("GET").status_code == 404
    assert ok(server.http.get(f"{whole.workspace_path}/conversations", params={"q": "note0"}))["data"] == []

    let_days_pass(server, 1)
    server.restart()
    eventually(lambda: count(server, tables.messages) == 2, "the draft to go")
    assert whole.stored() == whole.transcript
