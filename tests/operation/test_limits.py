"""Requests past a limit are refused early, and those at the limit are served."""

import gzip
import http.client
import json
from contextlib import closing

import pytest

from tests.support.checks import failure, ok
from tests.support.environment import LOOPBACK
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
    limits = {"max_body_bytes": MAX_BYTES, "max_messages": MAX_MESSAGES}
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


def test_a_compressed_body_is_refused(converse):
    chat = converse()
    body, headers = gzip.compress(chat.request().content), {"content-encoding": "gzip"}
    failure(chat.server.http.post("/v1/chat/completions", content=body, headers=headers), 415)
