"""Requests past a limit are refused early, and those at the limit are served."""

import http.client
import json
import random
import socket
from contextlib import closing

import pytest

from app.api.limits import MOST_HEADER_BYTES, ValueCounter
from app.errors import Invalid
from tests.support.checks import failure, ok
from tests.support.environment import LOOPBACK, eventually
from tests.support.replies import Gate
from tests.support.server import Server

MAX_BYTES = 20_000
MAX_MESSAGES = 9
MAX_DEPTH = 128
ROUTES = [
    ("POST", "/v1/chat/completions"),
    ("POST", "/v1/messages"),
    ("POST", "/v1/embeddings"),
    ("PUT", "/api/v1/workspaces/limits/conversations/large"),
    ("PATCH", "/api/v1/workspaces/limits/policy"),
]


@pytest.fixture(scope="module")
def strict(upstream, tmp_path_factory):
    limits = {"max_body_bytes": MAX_BYTES, "max_messages": MAX_MESSAGES, "max_held_bytes": 2 * MAX_BYTES}
    with Server(tmp_path_factory.mktemp("strict"), upstream.url, **limits) as server:
        yield server


def answer_to_unfinished_request(server, method, path, headers, start=b""):
    """The body never ends, so a reply shows that the server did not wait to read it all."""
    with closing(http.client.HTTPConnection(LOOPBACK, server.port, timeout=20)) as connection:
        connection.putrequest(method, path)
        for name, value in ({"content-type": "application/json"} | headers).items():
            connection.putheader(name, value)
        connection.endheaders(start)
        response = connection.getresponse()
        assert json.load(response)["error"]["message"]
        return response.status


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_a_declared_size_past_the_limit_is_refused_unread(strict, method, path):
    assert answer_to_unfinished_request(strict, method, path, {"content-length": MAX_BYTES + 1}) == 413


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_a_chunked_body_is_refused_as_it_passes_the_limit(strict, method, path):
    chunks = b"%x\r\n%s\r\n" % (MAX_BYTES, b" " * MAX_BYTES) + b"1\r\n \r\n"
    assert answer_to_unfinished_request(strict, method, path, {"transfer-encoding": "chunked"}, chunks) == 413


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_of_exactly_the_limit_is_served(strict, converse, chunked):
    chat = converse(server=strict)
    body = chat.request().content.ljust(MAX_BYTES)
    ok(strict.http.post("/v1/chat/completions", content=iter([body]) if chunked else body))
    assert chat.model.last.turns == [1]


def test_the_default_limit_is_64_mebibytes(server, converse):
    limit = 64 * 1024 * 1024
    ok(server.http.post("/v1/chat/completions", content=converse().request().content.ljust(limit)))
    assert answer_to_unfinished_request(server, *ROUTES[0], {"content-length": limit + 1}) == 413


def test_a_body_is_not_read_for_a_caller_without_a_key(secured):
    for route in ROUTES:
        assert answer_to_unfinished_request(secured, *route, {"content-length": 1000}) == 401


def test_one_message_too_many_is_refused(strict, converse, api):
    chat = converse(api, server=strict)
    chat.talk(5)
    assert len(chat.model.last.messages) == MAX_MESSAGES

    response = chat.post([])

    assert "9" in ok(response, 422)["error"]["message"]
    assert len(chat.model.requests) == 5
    chat.id = "imported"
    assert (
        failure(chat.rest("PUT", body={"api": api, "messages": chat.transcript}), 422)["param"] == "messages"
    )
    ok(chat.rest("PUT", body={"api": api, "messages": chat.transcript[:MAX_MESSAGES]}), 201)


def nested_message(depth):
    """The JSON text of a message that is `depth` levels deep, itself included."""
    return f'{{"role": "user", "content": "Deep", "vendor": {"[" * (depth - 1)}{"]" * (depth - 1)}}}'


def test_a_message_at_the_nesting_limit_is_relayed_stored_and_returned(converse):
    chat = converse()
    message = json.loads(nested_message(MAX_DEPTH))

    assert chat.send([message]).sent.messages == [message]

    assert chat.stored()[0] == message
    assert chat.get("/export")["messages"][0] == message
    assert chat.get("/context")["messages"][0] == message


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 100_000])
def test_deeper_nesting_is_refused(converse, depth):
    chat = converse()
    body = f'{{"model": "{chat.model.name}", "messages": [{nested_message(depth)}]}}'
    http, headers = chat.server.http, {"content-type": "application/json"}

    failure(http.post("/v1/chat/completions", content=body, headers=headers), 422)
    failure(http.put(chat.path, content=f'{{"messages": [{nested_message(depth)}]}}', headers=headers), 422)

    assert not chat.model.requests
    failure(chat.rest("GET"), 404)


@pytest.mark.parametrize("size", [MOST_HEADER_BYTES + 1, 20 * MOST_HEADER_BYTES], ids=["whole", "endless"])
def test_huge_headers_are_refused_before_they_end(secured, size):
    with socket.create_connection((LOOPBACK, secured.port), timeout=20) as connection:
        head = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nx-long: " + b"a" * size
        connection.sendall(head + b"\r\n\r\n" if size < 2 * MOST_HEADER_BYTES else head)
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert (response.status, json.load(response)["error"]["code"]) == (431, "headers_too_large")
    ok(secured.http.get("/healthz", headers={"x-long": "a" * (MOST_HEADER_BYTES // 2)}))


@pytest.mark.parametrize(("length", "status"), [(70_000, 200), (MOST_HEADER_BYTES, 431)])
def test_a_long_address_is_served_up_to_the_limit(sqlite_server, length, status):
    connection = http.client.HTTPConnection(LOOPBACK, sqlite_server.port)
    connection.request("GET", f"/api/v1/workspaces?unused={'a' * length}&limit=1")
    response = connection.getresponse()
    assert (response.status, "error" in json.load(response)) == (status, status != 200)
    connection.close()


def test_references_count_at_their_full_size(strict, converse):
    chat = converse("responses", server=strict, id=None)
    chat.send([{"type": "message", "role": "user", "id": "long", "content": "word " * (MAX_BYTES // 12)}])
    chat.transcript, chat.model.template = [], False
    reference = {"type": "item_reference", "id": "long"}

    ok(chat.post([reference] * 2))
    assert "CUTLINE_MAX_BODY_BYTES" in failure(chat.post([reference] * 3), 413)["message"]
    assert len(chat.model.requests) == 2


def test_requests_past_the_bytes_that_all_may_hold_wait_their_turn(strict, converse):
    chat = converse(server=strict, id=None, stream=True)
    large = [chat.question("word " * (MAX_BYTES // 6))]
    chat.model.default = gate = Gate("Answer", after=2)
    held = [chat.post(large, stream=True) for _ in range(2)]

    refused = chat.post(large)

    failure(refused, 503, "server_busy")
    assert refused.headers["retry-after"]
    ok(strict.http.get("/readyz"))
    gate.release()
    for response in held:
        response.read()
    eventually(lambda: chat.post(large).is_success, "the bytes to be given back")


@pytest.mark.parametrize("item", [b"0", b"{}", b'""'])
def test_a_list_far_past_the_limit_is_refused_without_being_decoded(server, item):
    body = b'{"model": "m", "tools": [%b]}' % b",".join([item] * 1_100_000)
    assert "CUTLINE_MAX_MESSAGES" in failure(server.http.post("/v1/responses", content=body), 422)["message"]


def test_values_are_counted_alike_in_any_pieces_and_never_inside_strings():
    rng = random.Random(0)
    for _ in range(300):
        texts = ["".join(rng.choices('\\",[{]x', k=rng.randrange(8))) for _ in range(rng.randrange(2, 6))]
        body = json.dumps({"nested": [texts[:1]], "list": texts}).encode()
        pieces = [
            body[start : start + size]
            for size in [rng.randrange(1, 9)]
            for start in range(0, len(body), size)
        ]

        def count(most_commas, pieces=pieces):
            counter = ValueCounter(1)
            counter.most_in_one = most_commas
            for piece in pieces:
                counter.feed(piece)

        count(len(texts) - 1)
        with pytest.raises(Invalid):
            count(len(texts) - 2)
