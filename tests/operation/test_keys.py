"""Issuing, using, listing and revoking keys."""

import pytest
from click.testing import CliRunner

from app.cli import cutline
from tests.operation.keys import ADMIN_KEY, UPSTREAM_KEY, bearer, issue_key
from tests.support.checks import failure, ok
from tests.support.environment import eventually, unique
from tests.support.marks import on_both_databases


@on_both_databases
def test_a_key_is_shown_once_and_listed_by_its_hint(secured, workspace):
    issued = [issue_key(secured, workspace), issue_key(secured, workspace, "support")]
    issue_key(secured, unique("other"))

    response = secured.http.get(f"/api/v1/workspaces/{workspace}/keys")

    listed = {key["id"]: (key["agent"], key["hint"]) for key in ok(response)["data"]}
    assert listed == {key["id"]: (key["agent"], key["key"][-4:]) for key in issued}
    assert not [key for key in issued if key["key"] in response.text]


@pytest.mark.parametrize("header", ["authorization", "x-api-key"])
def test_a_key_sets_the_scope_and_the_upstream_gets_its_own_key(secured, converse, workspace, api, header):
    key = issue_key(secured, workspace, "support")["key"]
    chat = converse(api, server=secured, headers={"x-workspace": None})
    request = chat.request()
    del request.headers["authorization"]
    request.headers[header] = f"Bearer {key}" if header == "authorization" else key

    ok(secured.http.send(request))

    assert chat.get()["agent"] == "support"
    sent = str(list(chat.model.last.headers.values()))
    assert UPSTREAM_KEY in sent
    assert key not in sent


def test_keys_stay_here_even_when_the_upstream_has_none(
    start_server, converse, workspace, summarizer, upstream
):
    server = start_server(admin_key=ADMIN_KEY)
    issued = issue_key(server, workspace)
    earlier = len(upstream.requests)

    for headers in [{}, bearer(issued), bearer(issued) | {"x-api-key": issued["key"]}]:
        chat = converse(server=server, id=unique("chat"), headers=headers)
        chat.summarize_with(summarizer)
        chat.say()
        assert chat.compact()["status"] == "done"
        ok(server.http.get("/v1/models", headers=headers))

    sent = str([list(request.headers.values()) for request in upstream.requests[earlier:]])
    assert ADMIN_KEY not in sent
    assert issued["key"] not in sent


def test_access_tells_a_caller_what_it_may_reach(secured, workspace):
    def access(headers=None):
        found = ok(secured.http.get("/api/v1/access", headers=headers))
        return found["authentication"], found["role"], found["workspace"], found["agent"]

    assert access() == (True, "admin", None, None)
    assert access(bearer(issue_key(secured, workspace))) == (True, "workspace", workspace, None)
    assert access(bearer(issue_key(secured, workspace, "a"))) == (True, "agent", workspace, "a")


def test_the_command_takes_its_scope_from_its_key(secured, converse, workspace):
    converse(server=secured, id="own").say()
    env = {"CUTLINE_URL": secured.url, "CUTLINE_KEY": issue_key(secured, workspace)["key"]}
    listed, refused = (
        CliRunner().invoke(cutline, ["ls"], env=env | changed) for changed in ({}, {"CUTLINE_KEY": "wrong"})
    )
    assert listed.stdout.splitlines()[1].startswith("own ")
    assert (refused.exit_code, refused.stderr.count("\n")) == (1, 1)
    assert "CUTLINE_KEY" in refused.stderr


def test_a_key_works_on_every_replica_until_it_is_revoked_on_any(replicas, converse, workspace):
    first, second = replicas
    revoked, kept = issue_key(first, workspace), issue_key(first, workspace)
    chats = [converse(server=replica, id=None, headers=bearer(revoked)) for replica in replicas]
    for chat in chats:
        chat.say()

    ok(second.http.delete(f"/api/v1/workspaces/{workspace}/keys/{revoked['id']}"), 204)

    for chat in chats:
        eventually(lambda chat=chat: chat.rest("GET").status_code == 401, "the key to stop working")
        failure(chat.post(), 401)
        chat.headers = bearer(kept)
        chat.say()
    listed = ok(first.http.get(f"/api/v1/workspaces/{workspace}/keys"))["data"]
    assert [key["id"] for key in listed] == [kept["id"]]


def test_a_key_is_revoked_only_under_its_own_workspace(secured, workspace):
    issued, other = issue_key(secured, workspace), issue_key(secured, unique("other"))
    failure(secured.http.delete(f"/api/v1/workspaces/{other['workspace']}/keys/{issued['id']}"), 404)
    ok(secured.http.get("/api/v1/access", headers=bearer(issued)))


@pytest.mark.parametrize(
    "value", ["", "Bearer", f"Basic {ADMIN_KEY}", f"Bearer {ADMIN_KEY[:-1]}", "Bearer clé".encode()]
)
def test_a_malformed_credential_is_a_401(secured, value):
    failure(secured.http.get("/api/v1/workspaces", headers={"authorization": value}), 401)
