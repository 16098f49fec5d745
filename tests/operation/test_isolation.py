"""Work that fails, hangs or floods the server affects only its own request, or its own kind of request."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.operation import sabotage
from tests.operation.sabotage import caches_of_plans, plans, plans_begun, wait_for_plans
from tests.support.checks import failure, ok
from tests.support.environment import LOOPBACK, eventually
from tests.support.server import Server


def appended(chat):
    chat.history = "append"
    return chat.post()


def edited(chat):
    del chat.transcript[2:]
    return chat.post()


READS = {
    "edit": edited,
    "append": appended,
    "large chat": lambda chat: chat.post([chat.question("x" * 600_000)]),
    "context": lambda chat: chat.rest("GET", "/context"),
    "search": lambda chat: chat.rest("GET", "/messages", q="question"),
    "export": lambda chat: chat.rest("GET", "/export"),
    "simulation": lambda chat: chat.rest("POST", "/simulate", {}),
}
WRITES = {"compact": lambda chat: chat.rest("POST", "/compact", {})}
ALL_WORK = {"small chat": lambda chat: chat.post(), **READS, **WRITES}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def sabotaged(request, upstream, tmp_path_factory):
    on_postgres = request.param == "postgres"
    settings = {"database_url": request.getfixturevalue("postgres").new_database()} if on_postgres else {}
    folder = tmp_path_factory.mktemp("sabotaged")
    with Server(folder, upstream.url, program=sabotage.PROGRAM, **settings) as server:
        yield server


@pytest.fixture
def server(sabotaged):
    return sabotaged


@pytest.fixture
def chat(converse, server):
    chat = converse()
    chat.talk(2)
    return chat


def logged(server, **fields):
    lines = [json.loads(line) for line in server.logs.split("\n")[:-1] if line.startswith("{")]
    return [line for line in lines if line.items() >= fields.items()]


@pytest.mark.parametrize("work", ALL_WORK)
def test_an_error_ends_its_own_request_and_frees_its_connection(server, converse, chat, work):
    with plans(chat, "fails"):
        # More often than there are connections.
        responses = [ALL_WORK[work](chat) for _ in range(11)]
        converse(id="bystander").say()

    for response in responses:
        failure(response, 500, "internal_error")
    [line] = logged(server, event="request failed", request_id=responses[0].headers["x-cutline-request-id"])
    assert any("sabotaged" in frame for frame in line["stack"])
    ok(ALL_WORK[work](chat))


@pytest.mark.parametrize("work", [*READS, *WRITES])
def test_long_work_leaves_the_event_loop_free(server, converse, chat, work):
    with ThreadPoolExecutor() as pool:
        with plans(chat, "hangs"):
            call = pool.submit(ALL_WORK[work], chat)
            wait_for_plans(chat)
            ok(server.http.get("/readyz"))
            if work in READS:
                converse(id="bystander").say()
        ok(call.result())


@pytest.mark.parametrize("work", ["context", "export", "simulation"])
def test_a_flood_of_one_kind_leaves_room_for_chats(converse, chat, work):
    with ThreadPoolExecutor(30) as pool:
        with plans(chat, "hangs"):
            calls = [pool.submit(READS[work], chat) for _ in range(30)]
            wait_for_plans(chat)
            for history in ("full", "append"):
                converse(id=history, history=history).talk(3)
            assert plans_begun(chat) <= 3
        assert [call.result().status_code for call in calls] == [200] * 30


def test_a_simulation_stops_when_its_client_leaves(server, converse, chat):
    long = converse(id="long")
    ok(long.rest("PUT", body={"messages": chat.transcript * 50}))
    left_before = len(logged(server, status=499))
    with plans(long, "hangs"):
        client = http.client.HTTPConnection(LOOPBACK, server.port)
        client.request("POST", f"{long.path}/simulate", "{}")
        wait_for_plans(long)
        client.close()
        eventually(lambda: len(logged(server, status=499)) > left_before, "the server to see it leave")

    # Simulations run one at a time, so this one starts once the other has ended.
    ok(READS["simulation"](chat))

    assert plans_begun(long) == 1


def test_a_simulation_shares_no_cache_with_chats(chat):
    live = caches_of_plans(chat)

    ok(READS["simulation"](chat))

    assert len(set(live)) == 1
    assert len(set(caches_of_plans(chat))) == 2


def test_a_stuck_writer_fails_the_health_check_and_sigterm_ends_even_a_stuck_loop(start_server, converse):
    server = start_server(program=sabotage.PROGRAM, database_timeout=0.2, shutdown_timeout=1)
    chat = converse(server=server)
    chat.talk(2)

    with plans(chat, "hangs"), ThreadPoolExecutor() as pool:
        pool.submit(WRITES["compact"], chat)
        eventually(lambda: server.http.get("/healthz").status_code != 200, "the health check to fail")
        failure(server.http.get("/healthz"), 503, "writer_stuck")
        pool.submit(chat.post)
        wait_for_plans(chat, 2)

        assert server.stop() == 1

    assert "in sabotaged" in server.logs
