"""The routes that Cutline only relays, and the tags in a base URL."""

import pytest

from tests.support.checks import failure, ok, proxy_failure
from tests.support.replies import Gate, Raw
from tests.support.upstream import Upstream

OWN = {"authorization": "Bearer own"}
STATELESS = ["moderations", "completions", "images/generations", "audio/speech", "alpha/search"]
STATEFUL = [("GET", "files"), ("DELETE", "files/f1"), ("POST", "audio/voices"), ("POST", "messages/batches")]


class Everywhere(dict):
    def get(self, path, default):
        return super().get(path, Raw([b'{"relayed": true}'], content_type="application/json"))


@pytest.fixture
def provider():
    with Upstream() as provider:
        provider.routes = Everywhere()
        yield provider


def test_a_shared_key_serves_only_routes_that_hold_no_state(start_server, provider):
    server = start_server(provider.url, upstream_api_key="shared")

    for path in STATELESS:
        assert ok(server.http.post(f"/w/a/a/b/v1/{path}?x=1", json={"model": "m"})) == {"relayed": True}
    for method, path in [*STATEFUL, ("GET", "images/generations"), ("POST", "images/generations/x")]:
        refusal = ok(server.http.request(method, f"/v1/{path}", headers=OWN), 404)
        assert "own credential" in refusal["error"]["message"]

    got = [(it.path, it.query, it.headers["authorization"]) for it in provider.requests]
    assert got == [(f"/v1/{path}", {"x": "1"}, "Bearer shared") for path in STATELESS]


def test_any_other_route_needs_the_callers_own_credential(start_server, provider):
    server = start_server(provider.url, admin_key="admin")

    for method, path in STATEFUL:
        assert server.http.request(method, f"/v1/{path}").status_code == 404
        ok(server.http.request(method, f"/v1/{path}", headers=OWN | {"x-cutline-key": "admin"}))

    got = [(it.method, it.path, it.headers["authorization"]) for it in provider.requests]
    assert got == [(method, f"/v1/{path}", "Bearer own") for method, path in STATEFUL]


@pytest.mark.parametrize(
    "path", ["v1/chat/completions", "api/v1/messages", "files/%2e%2e/x", "responses/", ""]
)
def test_a_mistyped_or_relative_path_goes_nowhere(server, upstream, path):
    before = len(upstream.requests)
    failure(server.http.post(f"/v1/{path}", json={}, headers=OWN), 404)
    assert not [it for it in upstream.requests[before:] if it.body == {}]


def test_an_upload_goes_whole_to_its_models_upstream(start_server, provider):
    server = start_server(upstreams=[{"url": provider.url, "models": ["whisper*"]}])
    audio = b"1," * 1_500_000

    ok(server.http.post("/v1/audio/transcriptions", data={"model": "whisper-1"}, files={"file": audio}))

    assert audio in provider.requests[0].body
    failure(server.http.post("/v1/audio/transcriptions", content=b"--not a form"), 400)


@pytest.mark.parametrize(("base", "path"), [("/openai", "/openai/deployments/d"), ("/v1", "/v1")])
def test_a_deployments_route_goes_where_its_upstream_serves_it(start_server, provider, base, path):
    server = start_server(provider.url.replace("/v1", base), upstream_api_key="shared")
    ok(server.http.post("/openai/deployments/d/audio/speech", json={}))
    assert provider.requests[0].path == f"{path}/audio/speech"


def test_audio_is_passed_on_as_it_comes(start_server, provider):
    provider.routes["/v1/audio/speech"] = Raw([b"first", gate := Gate(), b"last"], content_type="audio/mpeg")

    with start_server(provider.url).http.stream("POST", "/v1/audio/speech", json={}) as response:
        pieces = response.iter_bytes()
        assert next(pieces) == b"first"
        gate.release()
        assert b"".join(pieces) == b"last"


def test_a_base_url_can_hold_the_tags(server, upstream, workspace):
    model, rest = upstream.model(), f"/api/v1/workspaces/{workspace}"
    base = f"/w/{workspace}/a/codex/run/run_1/f00d/caf%25C3%25A9%252F/v1"

    ok(server.http.post(f"{base}/responses", json={"model": model.name, "input": "Hello"}))

    [stored] = ok(server.http.get(f"{rest}/conversations", params={"run": "run_1"}))["data"]
    assert (stored["agent"], stored["project"]) == ("codex", "café/")
    assert ok(server.http.get(f"{rest}/report", params={"run": "run_1"}))["total"]["requests"] == 1
    assert not {"x-run-id", "x-folder", "x-project"} & set(map(str.lower, model.last.headers))
    proxy_failure(server.http.post(f"{base}/messages", content=b"{"), 400, "messages")
    assert server.http.get(f"{base}/responses", headers={"sec-websocket-key": "a"}).status_code == 426
