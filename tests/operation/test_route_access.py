"""Every route, called with no key, a wrong key and the key of another scope."""

import json

import pytest
from sqlalchemy import update

from app.store.tables.scopes import keys
from tests.operation.keys import bearer, issue_key
from tests.operation.rows import execute
from tests.support.checks import ok
from tests.support.environment import ROOT, unique

DESCRIBED = json.loads((ROOT / "openapi/openapi.json").read_text())["paths"]
PROXIED = [("GET", "/models")] + [
    ("POST", path)
    for path in ["/chat/completions", "/responses", "/messages", "/messages/count_tokens", "/embeddings"]
]
ROUTES = sorted(
    {(method.upper(), path) for path, methods in DESCRIBED.items() for method in methods}
    | {(method, base + path) for base in ["/v1", "/w/{workspace}/a/{agent}/v1"] for method, path in PROXIED}
    | {("GET", "/metrics"), ("POST", "/mcp"), ("POST", "/w/{workspace}/a/{agent}/mcp")}
)
W = "/api/v1/workspaces/{workspace}"

# Any other route must refuse, so that a new one is closed until it is named here.
PUBLIC = {("GET", "/healthz"), ("GET", "/readyz")}
FOR_ANY_KEY = PUBLIC | {("GET", "/api/v1/access"), ("GET", "/api/v1/workspaces"), ("POST", "/api/v1/format")}
FOR_ANY_AGENT = (
    FOR_ANY_KEY
    | {
        ("GET", f"{W}/{route}")
        for route in (
            "agents",
            "conversations",
            "policy",
            "matches",
            "origins",
            "report",
            "runs",
            "retention",
        )
    }
    | {("DELETE", W + "/users/{user}")}
)


@pytest.fixture
def walk(secured, converse, summarizer, upstream):
    """Call every route on a real conversation, check that nothing changed or leaked, and give statuses."""
    chat = converse(server=secured, agent=unique("owner"), id=unique("private"), body={"user": "owner"})
    chat.summarize_with(summarizer)
    chat.talk(2)
    chat.compact(keep_turns=1)
    names = {
        "workspace": chat.workspace,
        "agent": chat.agent,
        "conversation_id": chat.id,
        "message_id": chat.messages()[0]["id"],
        "key_id": issue_key(secured, chat.workspace)["id"],
        "field": "strategy",
        "user": "owner",
        "model": chat.model.name,
    }
    scope = {"x-workspace": chat.workspace, "x-agent": chat.agent, "x-conversation-id": chat.id}

    def body(method, path):
        if path.endswith("/policy"):
            return {"keep_turns": 1} if method == "PATCH" else None
        if path.endswith(("/summary", "/redact")):
            return {"text": "Question"}
        if path.endswith("{conversation_id}"):
            return {"PUT": {"messages": [chat.question()]}, "PATCH": {"title": "Renamed"}}.get(method, {})
        if path.startswith("/api/"):
            return {}
        return {"model": chat.model.name, "messages": [chat.question()], "input": "Hi", "max_tokens": 9}

    def state():
        listed = ok(secured.http.get(f"{chat.workspace_path}/keys"))["data"]
        return (
            chat.get("/export"),
            chat.get("/policy"),
            [key["id"] for key in listed],
            len(chat.model.requests),
        )

    def call_all(headers, routes=ROUTES):
        before, statuses = state(), {}
        with secured.client() as http:
            for method, path in routes:
                url = path.format(**names) + ("?turn=1" if path.endswith("/place") else "")
                response = http.request(method, url, json=body(method, path), headers=scope | headers)
                statuses[method, path] = response.status_code
                if response.is_success:
                    assert chat.id not in response.text
                    assert chat.agent not in response.text
                else:
                    assert response.json()["error"]["message"]
        assert state() == before
        return statuses

    return call_all


def expected(allowed, refusal):
    return {route: 200 if route in allowed else refusal for route in ROUTES}


@pytest.mark.parametrize(
    "headers", [{}, {"authorization": "Bearer wrong"}, {"x-api-key": "wrong"}], ids=["none", "bearer", "api"]
)
def test_without_a_valid_key_only_the_health_checks_answer(walk, headers):
    assert walk(headers) == expected(PUBLIC, 401)


def test_the_key_of_another_workspace_is_refused(walk, secured):
    assert walk(bearer(issue_key(secured, unique("other")))) == expected(FOR_ANY_KEY, 403)


def test_the_key_of_another_agent_is_refused(walk, secured, workspace):
    assert walk(bearer(issue_key(secured, workspace, "other"))) == expected(FOR_ANY_AGENT, 403)


def test_an_expired_key_is_refused(walk, secured, workspace):
    key = issue_key(secured, workspace, expires_at="2999-01-01")
    execute(secured, lambda it: it.execute(update(keys).filter_by(id=key["id"]).values(expires_at=1)))
    assert walk(bearer(key)) == expected(PUBLIC, 401)


def test_a_chat_key_reaches_no_history_and_changes_nothing(walk, secured, workspace):
    stateless = {route for route in ROUTES if route[1].endswith(("/models", "/embeddings"))}
    assert walk(bearer(issue_key(secured, workspace, access="chat"))) == expected(PUBLIC | stateless, 403)


@pytest.mark.parametrize(("terms", "refusal"), [({"models": ["other"]}, 403), ({"monthly_usd": 0}, 429)])
def test_limits_on_calls_close_every_route_to_a_model(walk, secured, workspace, terms, refusal):
    calls = [
        route for route in ROUTES if route[0] == "POST" and "/v1/" in route[1] and "/api/" not in route[1]
    ]
    assert walk(bearer(issue_key(secured, workspace, **terms)), calls) == dict.fromkeys(calls, refusal)


def test_a_key_lists_only_its_own_workspace(secured, workspace):
    issue_key(secured, unique("other"))
    listed = ok(secured.http.get("/api/v1/workspaces", headers=bearer(issue_key(secured, workspace))))
    assert [row["name"] for row in listed["data"]] == [workspace]


@pytest.mark.parametrize("path", ["/", "/docs", "/openapi.json"])
def test_the_console_shell_and_the_api_description_need_no_key(secured, path):
    with secured.client() as http:
        assert http.get(path).status_code == 200
