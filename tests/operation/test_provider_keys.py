"""Which key reaches an upstream, in which header, and the paths of the `AzureOpenAI` client."""

import openai
import pytest

from tests.operation.keys import ADMIN_KEY, bearer, issue_key
from tests.support.checks import failure, ok
from tests.support.environment import unique
from tests.support.server import Server
from tests.support.upstream import json_reply

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-cutline-key")
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def gateway(upstream, tmp_path_factory):
    """Its default upstream has no key of its own."""
    azure = upstream.url.replace("/v1", "/openai?api-version=fixed")
    upstreams = [
        {"url": upstream.url, "api_key": "own", "auth": "bearer", "models": ["bearer-*"]},
        {"url": azure, "api_key": "own", "auth": "api-key", "models": ["azure-*"]},
        {"url": upstream.url, "models": ["keyless-*"]},
    ]
    settings = {"admin_key": ADMIN_KEY, "upstreams": upstreams}
    with Server(tmp_path_factory.mktemp("gateway"), upstream.url, **settings) as server:
        yield server


def keys_in(request):
    return {name: request.headers[name] for name in KEY_HEADERS if name in request.headers}


@pytest.mark.parametrize(
    ("model", "received"),
    [
        ("default", {"authorization": "Bearer mine"}),
        ("bearer", {"authorization": "Bearer own"}),
        ("keyless", {}),
    ],
)
def test_beside_x_cutline_key_a_credential_goes_to_the_default_upstream_alone(
    gateway, converse, upstream, workspace, model, received
):
    headers = {"x-cutline-key": issue_key(gateway, workspace)["key"], "authorization": "Bearer mine"}
    chat = converse("messages", server=gateway, model=upstream.model(name=unique(model)), headers=headers)
    assert keys_in(chat.say().sent) == received


def test_no_cutline_key_goes_upstream_in_any_header(gateway, converse, workspace):
    key = issue_key(gateway, workspace)
    own = {"x-cutline-key": key["key"]}
    for headers in (bearer(key), own, own | bearer(key), bearer(key) | {"x-api-key": "mine"}):
        assert keys_in(converse(server=gateway, headers=headers).say().sent) == {}


def test_a_wrong_x_cutline_key_is_refused(gateway, converse):
    failure(converse(server=gateway, headers={"x-cutline-key": "wrong"}).post(), 401)


@pytest.fixture
def azure_client(gateway, workspace):
    def connect(**options):
        key = issue_key(gateway, workspace)["key"]
        return openai.AzureOpenAI(api_key=key, api_version="2024-10-21", max_retries=0, **options)

    return connect


def test_the_azure_client_reaches_any_upstream(gateway, azure_client, upstream, workspace):
    model = upstream.model()
    for options in ({"azure_endpoint": gateway.url}, {"base_url": f"{gateway.url}/w/{workspace}/a/azure/v1"}):
        with azure_client(**options) as client:
            assert client.chat.completions.create(model=model.name, messages=HELLO).choices[0].message.content
            assert client.responses.create(model=model.name, input="Hello").output_text
            assert client.embeddings.create(model=model.name, input="abc").data[0].embedding
        assert keys_in(model.last) == {}
    assert len(ok(gateway.http.get(f"/api/v1/workspaces/{workspace}/conversations"))["data"]) == 4


def test_an_azure_upstream_gets_the_deployment_in_its_path(gateway, azure_client, upstream, monkeypatch):
    path, reply = "/openai/deployments/west/chat/completions", {"choices": [{"message": {"content": "Hi"}}]}
    monkeypatch.setitem(upstream.routes, path, json_reply(reply))

    with azure_client(azure_endpoint=gateway.url, azure_deployment="west") as client:
        client.chat.completions.create(model="azure-model", messages=HELLO)

    [sent] = [request for request in upstream.requests if request.path == path]
    assert (sent.query, keys_in(sent)) == ({"api-version": "fixed"}, {"api-key": "own"})
