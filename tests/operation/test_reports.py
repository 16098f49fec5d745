"""Reports by day, agent, model and key."""

from datetime import UTC, datetime

import pytest

from app.store import charges
from tests.operation.keys import bearer
from tests.operation.rows import execute
from tests.support.checks import failure, ok
from tests.support.environment import unique
from tests.support.marks import on_both_databases
from tests.support.replies import Say, Tokens

# At gpt-4o's prices, $0.0035.
REPLY = Say("Answer", usage=Tokens(1000, 100))


def rows(server, workspace, *fields, headers=None, **params):
    found = ok(server.http.get(f"/api/v1/workspaces/{workspace}/report", params=params, headers=headers))
    return [tuple(row[field] for field in ("group", *fields)) for row in found["data"]]


@on_both_databases
def test_spending_is_grouped_within_the_callers_scope(secured, converse, workspace, upstream):
    path = f"/api/v1/workspaces/{workspace}"
    key = ok(secured.http.post(f"{path}/keys", json={"agent": "support", "name": "Help desk"}), 201)
    model, summarizer = (upstream.model(name=f"{unique('route')}/gpt-4o", default=REPLY) for _ in range(2))
    unknown = upstream.model(default=REPLY)
    keyed = converse(server=secured, id="keyed", agent="support", model=model, headers=bearer(key))
    keyed.summarize_with(summarizer)
    keyed.talk(2)
    keyed.compact()
    converse(server=secured, id="admin", agent="sales", model=model).say()
    converse(server=secured, id="unknown", agent="sales", model=unknown).say()
    converse(server=secured, workspace=f"{workspace}-other", model=model).say()

    today = datetime.now(UTC).date().isoformat()
    assert rows(secured, workspace, "requests", "prompt_tokens", "completion_tokens", "usd") == [
        (today, 5, 5000, 500, 0.014)
    ]
    assert rows(secured, workspace, "usd", "usd_without_cutline", "unpriced_requests", by="agent") == [
        ("support", 0.0105, 0.007, 0),
        ("sales", 0.0035, 0.0035, 1),
    ]
    by_model = [(model.name, 0.0105), (summarizer.name, 0.0035), (unknown.name, None)]
    assert rows(secured, workspace, "usd", by="model") == by_model
    assert rows(secured, workspace, "requests", by="agent", headers=bearer(key)) == [("support", 3)]
    failure(secured.http.get(f"{path}/report?agent=sales", headers=bearer(key)), 403)

    ok(keyed.rest("DELETE"), 204)
    ok(secured.http.delete(f"{path}/keys/{key['id']}"), 204)
    by_key = [(key["id"], "Help desk", 3), (None, None, 2)]
    assert rows(secured, workspace, "name", "requests", by="key") == by_key


@on_both_databases
def test_a_period_and_pages(server, workspace):
    def spend(connection):
        payer = charges.Payer(None, workspace, "default", "", "")
        for moment in ["01T23:59:59", "02T00:00:00", "02T12:00:00", "03T00:00:00"]:
            seconds = datetime.fromisoformat(f"2026-03-{moment}Z").timestamp()
            charges.add(connection, payer, seconds, charges.Charge("chat", "m", 1, 2**31, 0, 0, 1, 1.0, 2.0))

    def days(**params):
        return {day[-1]: requests for day, requests in rows(server, workspace, "requests", **params)}

    execute(server, spend)

    assert days(since="2026-03-02") == {"2": 2, "3": 1}
    assert days(until="2026-03-02") == {"1": 1, "2": 2}
    assert days(since="2026-03-02T01:00:01+01:00", until="2026-03-03T00:00Z") == {"2": 1}
    assert days(since="9999-12-31") == days(until="0001-01-01") == {}
    first = ok(server.http.get(f"/api/v1/workspaces/{workspace}/report?limit=2"))
    assert (len(first["data"]), first["total"]["usd"], first["total"]["prompt_tokens"]) == (2, 4, 2**33)
    assert days(cursor=first["next_cursor"]) == {"3": 1}


@pytest.mark.parametrize("query", ["by=colour", "since=yesterday", "until=2026-02-30"])
def test_a_bad_parameter_is_named(server, query):
    response = server.http.get(f"/api/v1/workspaces/default/report?{query}")
    assert (response.status_code, response.json()["error"]["param"]) == (422, query.partition("=")[0])
