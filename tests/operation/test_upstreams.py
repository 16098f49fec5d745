"""Several upstreams, chosen by model name alone, each with its own key."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.checks import failure, ok
from tests.support.environment import LOOPBACK, free_port, unique
from tests.support.server import Server
from tests.support.upstream import Upstream, json_reply

CALLER = {"authorization": "Bearer caller-key"}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with ExitStack() as stack:
        default, cheap, local = (stack.enter_context(Upstream()) for _ in range(3))
        upstreams = [
            {"url": cheap.url, "api_key": "cheap-key", "models": ["cheap-*", "mini/*"], "api": "messages"},
            {"url": local.url, "models": ["local-*", "cheap-*"]},
            {"url": f"http://{LOOPBACK}:{free_port()}/v1", "models": ["down-*"]},
        ]
        server = Server(tmp_path_factory.mktemp("fleet"), default.url, upstreams=upstreams)
        yield SimpleNamespace(server=stack.enter_context(server), default=default, cheap=cheap, local=local)


def credentials(requests):
    values = [sent.headers.get(name) for sent in requests for name in ["authorization", "x-api-key"]]
    return {value.removeprefix("Bearer ") for value in values if value}


@pytest.mark.parametrize(
    ("name", "prefix", "keys"),
    [
        ("default", "other", {"caller-key"}),
        ("cheap", "cheap", {"cheap-key"}),
        ("cheap", "mini/x", {"cheap-key"}),
        ("local", "local", set()),
    ],
)
def test_the_first_matching_upstream_answers_and_gets_only_its_key(fleet, converse, api, name, prefix, keys):
    upstream = getattr(fleet, name)
    chat = converse(api, server=fleet.server, model=upstream.model(name=unique(prefix)), headers=CALLER)

    assert chat.say().sent.api == api

    ok(fleet.server.http.get("/v1/models", headers=CALLER))
    assert credentials(upstream.requests) == keys


@pytest.mark.parametrize(("name", "keys"), [("cheap", {"cheap-key"}), ("local", set())])
def test_a_summarizer_elsewhere_is_called_in_its_upstreams_api_or_else_the_conversations(
    fleet, converse, api, name, keys
):
    summarizer = getattr(fleet, name).summarizer(name=unique(name))
    chat = converse(api, server=fleet.server, model=fleet.default.model(), headers=CALLER)
    chat.summarize_with(summarizer)
    chat.talk(2)

    chat.compact()

    assert chat.say().sent.summarized == [1, 2]
    assert summarizer.last.api == ("messages" if name == "cheap" else api)
    assert credentials(summarizer.requests) == keys


def test_the_model_list_holds_what_can_be_reached_and_survives_an_upstream_that_is_down(fleet):
    reachable = [fleet.default.model(), fleet.cheap.model(name=unique("cheap"))]
    reachable.append(fleet.local.model(name=unique("local")))
    routed_elsewhere = fleet.local.model(name=unique("unmatched"))

    listed = [model["id"] for model in ok(fleet.server.http.get("/v1/models", headers=CALLER))["data"]]

    assert [listed.count(model.name) for model in reachable] == [1, 1, 1]
    assert routed_elsewhere.name not in listed


@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/messages/count_tokens"])
def test_relayed_routes_follow_the_model_name(fleet, path):
    body = {"model": unique("cheap"), "input": "Hi", "messages": [{"role": "user", "content": "Hi"}]}
    ok(fleet.server.http.post(path, json=body, headers=CALLER))
    sent = [request for request in fleet.cheap.requests if request.body == body]
    assert credentials(sent) == {"cheap-key"}


def test_an_upstream_that_is_down_is_a_502_and_no_other_is_tried(fleet, converse):
    chat = converse(server=fleet.server, model=fleet.default.model(name=unique("down")), headers=CALLER)
    failure(chat.post(), 502)
    assert not chat.model.requests


def test_a_request_cannot_name_an_address(fleet, converse):
    with Upstream() as elsewhere:
        headers = {"x-upstream-url": elsewhere.url, "x-forwarded-host": elsewhere.url.split("/")[2]}
        model = fleet.default.model(name=elsewhere.url)
        body = {"api_base": elsewhere.url, "base_url": elsewhere.url}
        converse(server=fleet.server, model=model, headers=CALLER | headers, body=body).say()
        assert not elsewhere.requests


def test_a_redirect_does_not_carry_a_key_to_another_address(fleet, converse):
    with Upstream() as elsewhere:
        moved = json_reply({}, 307, {"location": f"{elsewhere.url}/chat/completions"})
        chat = converse(server=fleet.server, model=fleet.cheap.model(name=unique("cheap"), default=moved))
        assert not chat.post().is_success
        assert chat.model.requests
        assert not elsewhere.requests
