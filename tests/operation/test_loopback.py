"""Without an admin key, only programs on this machine may use the service, and no foreign web page."""

import socket

import pytest

from tests.operation.keys import ADMIN_KEY
from tests.operation.refusal import refusal
from tests.support.checks import failure, ok
from tests.support.environment import LOOPBACK

FOREIGN_HOSTS = ["example.com", "example.com:8700", "localhost.example.com", "127.0.0.1.example.com"]
FOREIGN_ORIGINS = ["https://example.com", "http://localhost.example.com", "null"]


@pytest.fixture
def taken_port():
    """While this port is held, a server that should have refused still cannot listen on every interface."""
    with socket.create_server((LOOPBACK, 0)) as holder:
        yield holder.getsockname()[1]


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "LOCALHOST", "[::1]"])
def test_loopback_names_are_answered(server, name):
    host = f"{name}:{server.port}"
    ok(server.http.get("/api/v1/workspaces", headers={"host": host, "origin": f"http://{host}"}))


@pytest.mark.parametrize(
    "headers",
    [{"host": host} for host in FOREIGN_HOSTS] + [{"origin": origin} for origin in FOREIGN_ORIGINS],
    ids=str,
)
def test_a_foreign_host_or_origin_can_neither_read_nor_write_nor_call_the_model(converse, headers):
    chat = converse()
    chat.say()
    http = chat.server.http

    failure(http.get(f"{chat.path}/export", headers=headers), 403)
    failure(http.post(f"{chat.path}/compact", headers=headers), 403)
    chat.headers = headers
    failure(chat.post(), 403)

    assert len(chat.model.requests) == 1
    assert chat.boundary() is None


def test_a_foreign_page_gets_no_permission_from_a_preflight(server):
    headers = {"origin": "https://example.com", "access-control-request-method": "POST"}
    response = server.http.options("/v1/chat/completions", headers=headers)
    assert "access-control-allow-origin" not in response.headers


def test_with_an_admin_key_any_host_name_is_answered(secured):
    ok(secured.http.get("/api/v1/workspaces", headers={"host": "cutline.example.com"}))


def test_with_no_auth_any_host_name_is_answered(start_server):
    server = start_server(flags=["--no-auth"])
    ok(server.http.get("/api/v1/workspaces", headers={"host": "cutline:8700"}))


def test_it_refuses_to_listen_beyond_loopback_and_names_both_remedies(start_server, taken_port):
    line = refusal(start_server(wait=False, port=taken_port, flags=["--host", "0.0.0.0"]))
    assert "CUTLINE_ADMIN_KEY" in line
    assert "--no-auth" in line


@pytest.mark.parametrize("remedy", [{"admin_key": ADMIN_KEY}, {"flags": ["--no-auth"]}], ids=["key", "flag"])
def test_either_remedy_gets_as_far_as_the_port(start_server, taken_port, remedy):
    line = refusal(start_server(wait=False, port=taken_port, host="0.0.0.0", **remedy))
    assert str(taken_port) in line
    assert "in use" in line
