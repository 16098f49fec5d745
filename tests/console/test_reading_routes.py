"""The routes that the console reads with, on both databases."""

from tests.console.page import import_run
from tests.support.checks import ok
from tests.support.marks import on_both_databases


@on_both_databases
def test_runs_matches_and_origins(converse):
    chat, other = converse(), converse(id="other")
    import_run(chat, 13)
    ok(other.rest("PUT", "", {"messages": [other.question()], "client": "codex", "project": "café"}))
    assert chat.get("/runs")["data"] == [{"turn": 1, "steps": list(range(1, 26, 2)), "sent": ["whole"] * 13}]
    assert other.get("/runs")["data"] == []

    def read(route, **params):
        return ok(chat.server.http.get(chat.workspace_path + route, params=params))

    assert read("/origins") == {"clients": ["codex"], "projects": ["café"], "has_users": False}
    [match] = read("/matches", q="content part7", conversation=[chat.id, other.id, "gone"])["data"]
    assert (match["position"], match["spellings"]) == (14, ["Contents", "part7"])
