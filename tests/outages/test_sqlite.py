"""SQLite's disk is full, or another process holds its lock."""

import json
import resource
import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.support.checks import failure, ok
from tests.support.environment import eventually, require
from tests.support.server import Server


@pytest.fixture(scope="module")
def own(upstream, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("own"), upstream.url, store_wait=1) as server:
        yield server


@pytest.fixture
def chat(converse, own):
    chat = converse(server=own, history="append")
    chat.say()
    return chat


def limit_files(server, size):
    prlimit = require(getattr(resource, "prlimit", None), "Linux's prlimit")
    prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_costs_one_reply_and_is_named_in_the_log(chat, own):
    # Small writes still fit, so they must not be taken for the end of the outage.
    limit_files(own, (own.folder / "cutline.db-wal").stat().st_size + 100_000)
    chat.model.script("Secret " * 50_000)

    for _ in range(5):
        failure(chat.post(), 503, "database_unavailable")

    assert len(chat.model.requests) == 2
    failure(own.http.get("/readyz"), 503)
    [began] = [
        line for line in map(json.loads, own.logs.splitlines()) if line["event"] == "database unavailable"
    ]
    assert "SQLITE_IOERR" in began["cause"]
    assert "Secret" not in own.logs
    assert 'cutline_unstored_replies_total{result="discarded"} 1.0' in own.http.get("/metrics").text

    limit_files(own, resource.RLIM_INFINITY)
    own.wait_ready()
    assert chat.say().sent.turns == [1, 2]


def test_a_client_that_leaves_during_a_slow_write_leaves_no_turn(chat, own):
    with closing(sqlite3.connect(own.folder / "cutline.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        request = chat.request()
        request.extensions["timeout"]["read"] = 1
        with pytest.raises(httpx.ReadTimeout):
            own.http.send(request)
        eventually(lambda: '"status":499' in own.logs, "the server to see the client leave")

    assert len(chat.model.requests) == 2
    assert chat.say().sent.turns == [1, 2]
    assert chat.read(chat.stored()).turns == [1, 2]
    ok(own.http.get("/readyz"))
