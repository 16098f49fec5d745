"""Bad REST input gets a 4xx in the error envelope that names the field."""

import pytest

from tests.support.checks import failure
from tests.support.marks import on_both_databases


@pytest.fixture
def chat(converse):
    chat = converse()
    chat.talk(2)
    before = chat.get("/export")
    yield chat
    assert chat.get("/export") == before


@pytest.mark.parametrize(
    ("method", "route"), [("PUT", "-new"), ("POST", "/compact"), ("POST", "/undo"), ("PATCH", "/policy")]
)
def test_malformed_json_is_a_400_and_a_wrong_shape_a_422(chat, method, route):
    headers = {"content-type": "application/json"}
    for content, status in [(b"{", 400), (b'{"a": "\xff"}', 400), (b"[1]", 422), (b'"text"', 422)]:
        failure(chat.server.http.request(method, chat.path + route, content=content, headers=headers), status)


@pytest.mark.parametrize(
    ("route", "name", "value"),
    [
        ("/compact", "keep_turns", -1),
        ("/compact", "keep_turns", "all"),
        ("/compact", "keep_turn", 2),
        ("/compact", "dryrun", True),
        ("/compact", "wait", "later"),
        ("/compact", "focus", 7),
        ("/undo", "compaction_id", ["1"]),
    ],
)
def test_a_bad_body_field_is_named(chat, route, name, value):
    assert failure(chat.rest("POST", route, {name: value}), 422)["param"] == name


@on_both_databases
@pytest.mark.parametrize(
    ("name", "value"),
    [("limit", 0), ("limit", 1001), ("limit", "ten"), ("order", "up"), ("start", -1), ("cursor", "nonsense")],
)
def test_a_bad_query_parameter_is_named(chat, name, value):
    assert failure(chat.rest("GET", "/messages", **{name: value}), 422)["param"] == name


@on_both_databases
def test_odd_cursors_and_ids_never_reach_the_database_as_errors(chat):
    lists = [chat.path + route for route in ("/messages", "/compactions", "/exchanges")]
    lists += ["/api/v1/workspaces", f"{chat.workspace_path}/agents", f"{chat.workspace_path}/conversations"]
    for value in ["9" * 30, "-1", "\x00", "é", "²", "1.2.3"]:
        for path in lists:
            assert chat.server.http.get(path, params={"cursor": value}).status_code in (200, 422), (
                path,
                value,
            )
        assert chat.rest("GET", "/messages", start=value).status_code in (200, 422), value
        assert chat.rest("POST", "/undo", {"compaction_id": value}).status_code in (404, 409, 422), value


@pytest.mark.parametrize("name", ["two%20words", "x" * 201, "...", "%00", "caf%C3%A9", "line%0A"])
def test_a_bad_name_in_the_path_is_a_422(server, name):
    for path in [f"{name}/policy", f"w/agents/{name}/policy", f"w/conversations/{name}/policy"]:
        assert failure(server.http.patch(f"/api/v1/workspaces/{path}", json={}), 422)["param"]


def test_a_json_body_sent_as_curl_sends_it_is_never_ignored(chat):
    headers = {"content-type": "application/x-www-form-urlencoded"}

    response = chat.server.http.post(f"{chat.path}/compact", content='{"dry_run": true}', headers=headers)

    assert response.status_code in (200, 400, 415, 422)
    assert chat.boundary() is None
