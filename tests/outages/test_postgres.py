"""PostgreSQL is away, hangs, takes no writes, or loses the answer to a commit."""

import asyncio
import json
import threading

import asyncpg
import pytest

from tests.support.checks import failure, ok
from tests.support.environment import eventually, unique
from tests.support.marks import streamed_or_not
from tests.support.sse import read_events


@pytest.fixture(scope="module")
def linked(serve_through_link):
    with serve_through_link() as server:
        yield server


@pytest.fixture
def link(linked):
    yield linked.link
    linked.link.mend()
    linked.wait_ready()


@pytest.fixture
def chat(converse, linked, link):
    chat = converse(server=linked, history="append")
    chat.say()
    return chat


def while_answering(chat, *faults):
    """Have the faults strike after the next request has reached the model."""

    def answer(_):
        for fault in faults:
            fault()
        return "Paid for"

    chat.model.script(answer)


def stored_turns(chat):
    chat.server.wait_ready()
    return chat.read(chat.stored()).turns


@streamed_or_not
def test_a_reply_outlasts_a_short_outage(chat, link, stream):
    chat.stream = stream
    while_answering(chat, link.cut, threading.Timer(0.5, link.mend).start)

    assert chat.read(chat.say().reply).text == "Paid for"
    assert stored_turns(chat) == [1, 2]
    assert len(chat.model.requests) == 2


@pytest.mark.parametrize("delivered", [True, False], ids=["after it", "before it"])
def test_a_connection_that_drops_at_the_commit_leaves_one_turn(chat, link, delivered):
    marker, lost = unique("marker"), link.lost_commits
    link.lose_commit(marker.encode(), delivered=delivered)

    chat.say(marker)

    assert link.lost_commits == lost + 1
    assert stored_turns(chat) == [1, 2]
    assert chat.usage()["totals"]["requests"] == 2


def test_a_commit_that_cannot_be_checked_is_not_called_a_failure_and_its_key_settles_it(chat, link):
    marker = unique("marker")
    chat.headers["idempotency-key"] = "second"
    link.lose_commit(marker.encode(), then_cut=True)

    error = failure(chat.post([chat.question(marker)]), 503, "database_unavailable")

    assert "may or may not" in error["message"]
    link.mend()
    chat.server.wait_ready()
    assert chat.say(marker).response.headers["idempotent-replayed"] == "true"
    assert stored_turns(chat) == [1, 2]
    assert len(chat.model.requests) == 2
    assert marker not in chat.server.logs


def test_a_long_outage_ends_in_an_error_and_no_more_is_paid_for(chat, link):
    chat.stream = True
    while_answering(chat, link.cut)

    assert "Nothing was stored" in read_events(chat.post().content)[-1]["error"]["message"]

    assert chat.post().headers["retry-after"]
    failure(chat.rest("GET", "/usage"), 503)
    failure(chat.server.http.get("/readyz"), 503)
    ok(chat.server.http.get("/healthz"))
    assert len(chat.model.requests) == 2
    link.mend()
    assert stored_turns(chat) == [1]


def test_every_wait_for_a_database_that_hangs_ends(chat, link):
    while_answering(chat, link.freeze)

    failure(chat.post(), 503, "database_unavailable")
    failure(chat.rest("PATCH", "/policy", {"keep_turns": 1}), 503)
    failure(chat.rest("GET", "/export"), 503)
    failure(chat.server.http.get("/readyz"), 503)

    link.mend()
    assert stored_turns(chat) == [1]
    assert chat.get("/policy")["keep_turns"]["value"] is None


def set_read_only(server, value):
    async def alter():
        connection = await asyncpg.connect(server.settings["database_url"])
        name = await connection.fetchval("SELECT current_database()")
        await connection.execute("SET default_transaction_read_only = off")
        await connection.execute(f'ALTER DATABASE "{name}" SET default_transaction_read_only = {value}')
        await connection.close()

    asyncio.run(alter())
    server.link.cut()
    server.link.mend()


def test_a_database_that_takes_no_writes_is_not_ready_and_can_still_be_read(chat):
    server = chat.server
    set_read_only(server, "on")
    logged = len(server.logs)
    try:
        eventually(lambda: chat.rest("GET").is_success, "new connections")
        failure(chat.rest("PATCH", "/policy", {"keep_turns": 1}), 503)

        failure(server.http.get("/readyz"), 503)
        failure(chat.post(), 503)
        assert len(chat.model.requests) == 1
        ok(chat.rest("GET", "/messages"))
        lines = map(json.loads, server.logs[logged:].splitlines())
        assert any("read only" in line.get("cause", "") for line in lines)
    finally:
        set_read_only(server, "off")
