"""`retention_days` as a policy field."""

import pytest

from tests.operation.rows import let_days_pass
from tests.privacy.words import listed
from tests.support.checks import failure, ok
from tests.support.environment import eventually
from tests.support.marks import on_both_databases


@on_both_databases
def test_each_level_erases_only_its_own_and_says_how_many_first(start_server, converse):
    server = start_server()
    chats = [converse(server=server, id=id, agent=id[0]) for id in ("a1", "a2", "b1", "b2", "c1")]
    elsewhere = converse(server=server, workspace="elsewhere")
    for chat in (*chats, elsewhere):
        chat.say()
    let_days_pass(server, 10)
    chats[-1].say()
    workspace = chat = chats[0]

    for level, count, left in [
        (chats[2].path, 1, "a1 a2 b2 c1"),
        (f"{workspace.workspace_path}/agents/a", 2, "b2 c1"),
        (workspace.workspace_path, 1, "c1"),
    ]:
        assert ok(server.http.get(f"{level}/retention?days=11"))["count"] == 0
        assert ok(server.http.get(f"{level}/retention?days=7")) == {"count": count, "own_days": None}
        ok(server.http.patch(f"{level}/policy", json={"retention_days": 7}))
        eventually(lambda left=left: sorted(row["id"] for row in listed(chat)) == left.split(), left)

    assert ok(server.http.get("/api/v1/retention?days=7"))["count"] == 1
    assert elsewhere.stored() == elsewhere.transcript


def test_the_shortest_period_wins(start_server, converse):
    chat = converse(server=start_server(retention_days=30))
    chat.say()

    def after(own):
        setting = ok(chat.rest("PATCH", "/policy", {"retention_days": own}))["retention_days"]
        return setting["value"], setting["source"]

    assert [after(None), after(60)] == [(30, "default")] * 2
    chat.policy(retention_days=14)
    assert [after(None), after(7.5), after(20)] == [
        (14, "workspace"),
        (7.5, "conversation"),
        (14, "workspace"),
    ]
    assert chat.get("/retention")["own_days"] == 20


def test_setting_it_moves_no_cut(converse):
    chat = converse()
    chat.policy(keep_turns=2, step_turns=3)
    before = chat.talk(7).sent
    chat.policy(retention_days=30)
    assert chat.say().sent.extends(before)


@pytest.mark.parametrize("days", [0, -1, "7", True, 1e9])
def test_a_bad_period_is_refused(server, workspace, days):
    refused = server.http.patch(f"/api/v1/workspaces/{workspace}/policy", json={"retention_days": days})
    assert failure(refused, 422)["param"] == "retention_days"
