"""Keys with limited access, an expiry, a list of models or a monthly budget."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from app.store.tables.scopes import keys
from tests.operation.keys import bearer, issue_key
from tests.operation.rows import execute
from tests.support.checks import failure, ok
from tests.support.environment import eventually, unique
from tests.support.marks import on_both_databases
from tests.support.replies import Gate, Reset, Say, Tokens
from tests.support.transcript import filler

# At gpt-4o's $2.50 for a million.
A_DOLLAR = Say("Answer", usage=Tokens(400_000, 0))


@pytest.fixture
def keyed(secured, converse, workspace):
    def make(api="chat", key=None, id="chat", model=None, stream=False, **terms):
        key = key or issue_key(secured, workspace, **terms)
        chat = converse(api, server=secured, id=id, model=model, stream=stream, headers=bearer(key))
        chat.key = key
        return chat

    return make


@pytest.fixture
def priced(upstream):
    return lambda **options: upstream.model(name=f"{unique('route')}/gpt-4o", **options)


def described(chat):
    rows = ok(chat.server.http.get(f"{chat.workspace_path}/keys"))["data"]
    return next(row for row in rows if row["id"] == chat.key["id"])


def change_key(chat, **values):
    chosen = update(keys).filter_by(id=chat.key["id"]).values(values)
    execute(chat.server, lambda connection: connection.execute(chosen))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("access", it) for it in ("read", None)),
        *(("expires_at", it) for it in ("soon", "2001-01-01", 5, "9999-12-31T23:00-05:00")),
        *(("models", it) for it in ([], "gpt-4o", [""], [1])),
        *(("monthly_usd", it) for it in (-1, "5", True)),
    ],
)
def test_a_bad_value_is_refused_with_its_field(secured, workspace, field, value):
    refused = secured.http.post(f"/api/v1/workspaces/{workspace}/keys", json={field: value})
    assert failure(refused, 422)["param"].partition(".")[0] == field


def test_a_key_has_no_limits_unless_it_is_given_them(keyed):
    names = "access", "expires_at", "models", "monthly_usd", "spent_usd"
    assert [described(keyed())[name] for name in names] == ["full", None, None, None, None]
    limited = keyed(access="chat", expires_at="2999-01-31T10:00+01:00", models=["a*"], monthly_usd=5)
    assert [described(limited)[name] for name in names] == ["chat", "2999-01-31T09:00:00Z", ["a*"], 5, 0]


@on_both_databases
def test_a_key_stops_working_when_it_expires(keyed):
    valid, expired = keyed(expires_at="2999-01-31"), keyed(expires_at="2999-01-31")
    change_key(expired, expires_at=86400)
    valid.say()
    assert "expired at 1970-01-02" in failure(expired.post(), 401)["message"]
    failure(expired.rest("GET"), 401)


@on_both_databases
def test_a_chat_key_continues_only_what_it_began(keyed, api):
    own, other = keyed(api, access="chat"), keyed(api, access="chat")
    own.talk(2)
    for history in ("append", "full"):
        other.history = history
        assert other.post().status_code == 403
    assert other.model.requests == []
    full = keyed(api)
    full.history = "append"
    assert full.say().sent.turns == [1, 2, 1]


@on_both_databases
def test_with_no_id_a_chat_key_is_not_matched_to_anothers_conversation(keyed):
    own, other = keyed(id=None, access="chat"), keyed(id=None, access="chat")
    own.talk(2)
    first = own.id
    other.transcript = list(own.transcript)
    other.say()
    own.say()
    assert own.id == first != other.id


def test_a_chat_key_cannot_name_anothers_response_or_item(keyed):
    own, other = keyed("responses", access="chat"), keyed("responses", id=None, access="chat")
    reply = own.say().response.json()
    reference = {"type": "item_reference", "id": reply["output"][0]["id"]}
    failure(other.post([reference, other.question()]), 404)
    failure(other.server.http.get(f"/v1/responses/{reply['id']}", headers=other.headers), 404)
    for chat in (own, other):
        chat.transcript, chat.body = [], {"previous_response_id": reply["id"]}
    failure(other.post(), 404)
    assert own.say().sent.turns == [1, 2]


def test_a_chat_key_gets_no_other_keys_kept_response(keyed):
    own, other = keyed(access="chat"), keyed(access="chat")
    other.model = own.model
    for chat in (own, other):
        chat.headers["idempotency-key"] = "once"
    assert [own.post().status_code, other.post().status_code] == [200, 403]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        *(
            (path, {"model": "other", "input": "Hi"})
            for path in ("responses", "embeddings", "responses/compact")
        ),
        *(
            (path, {"model": "other"})
            for path in ("completions", "images/generations", "responses/input_tokens")
        ),
        ("messages/count_tokens", {"model": "other", "messages": []}),
        ("responses", {"model": "other", "input": "Hi", "background": True}),
        ("responses", {"model": "allowed", "input": "Hi", "models": ["other"]}),
        ("responses", {"model": "allowed", "input": "Hi", "fallbacks": [{"model": "other"}]}),
        ("messages", {"model": "allowed", "messages": [], "tools": [{"type": "advisor", "model": "other"}]}),
        ("moderations", {"input": "Hi"}),
        ("models/other", None),
    ],
)
def test_a_model_outside_the_list_is_refused_on_every_route(secured, upstream, keyed, path, body):
    headers, before = keyed(models=["allow*"]).headers, len(upstream.requests)
    refused = secured.http.request("POST" if body else "GET", f"/v1/{path}", json=body, headers=headers)
    assert refused.status_code == 403
    assert "allow*" in refused.json()["error"]["message"]
    assert [each for each in upstream.requests[before:] if each.path != "/v1/models"] == []


def test_a_key_lists_and_uses_the_models_in_its_list(secured, upstream, keyed):
    model, _ = upstream.model(), upstream.model()
    chat = keyed(model=model, models=[f"{model.name[:-1]}?"])
    chat.say()
    assert [each["id"] for each in ok(secured.http.get("/v1/models", headers=chat.headers))["data"]] == [
        model.name
    ]
    failure(secured.http.post("/v1/batches", json={}, headers=chat.headers), 403)


def test_the_list_covers_summaries(upstream, keyed, summarizer):
    model = upstream.model()
    chat = keyed(model=model, models=[model.name])
    chat.summarize_with(summarizer, keep_turns=1)
    chat.talk(3)

    error = eventually(lambda: (chat.boundary() or {}).get("error"), "the summary to fail")
    assert summarizer.name in error
    chat.policy(keep_turns=None)
    chat.settle()
    failure(chat.rest("POST", "/compact", {}), 403, "model_not_allowed")
    assert summarizer.requests == []


@on_both_databases
@pytest.mark.parametrize("stream", [False, True])
def test_a_spent_budget_refuses_calls_until_the_next_month(keyed, priced, api, stream):
    chat = keyed(api, model=priced(default=A_DOLLAR), stream=stream, monthly_usd=1.5)
    chat.talk(2)

    refused = chat.post()

    assert (refused.status_code, refused.headers["x-should-retry"]) == (429, "false")
    assert "budget_exceeded" in refused.text
    assert len(chat.model.requests) == 2
    assert described(chat)["spent_usd"] == 2
    embedding = {"model": "text-embedding-3-small", "input": "Hi"}
    failure(chat.server.http.post("/v1/embeddings", json=embedding, headers=chat.headers), 429)


@on_both_databases
def test_last_months_spending_does_not_count(keyed, priced):
    chat = keyed(model=priced(default=A_DOLLAR), monthly_usd=1.5)
    change_key(chat, spent_month=12 * 2020, spent_usd=99)
    assert described(chat)["spent_usd"] == 0
    chat.say()
    assert described(chat)["spent_usd"] == 1


@on_both_databases
def test_calls_under_way_all_count(keyed, priced):
    model = priced(default=(gate := Gate(A_DOLLAR)))
    first = keyed(model=model, monthly_usd=1)
    chats = [keyed(key=first.key, id=f"chat-{number}", model=model) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(chat.say) for chat in chats]
        gate.wait(8)
        gate.release()
        [call.result() for call in calls]
    assert described(first)["spent_usd"] == 8
    failure(first.post(), 429, "budget_exceeded")


def test_another_replica_learns_of_the_spending(replicas, converse, workspace, priced):
    key = issue_key(replicas[0], workspace, monthly_usd=1)
    here, there = (converse(server=it, model=priced(), headers=bearer(key)) for it in replicas)
    there.model.default = Say("Free", usage=Tokens(1, 0))
    there.say()
    here.say(reply=A_DOLLAR)
    eventually(lambda: there.post().status_code == 429, "the other replica to refuse")


def test_an_unpriced_model_is_refused_under_a_budget(keyed):
    chat = keyed(monthly_usd=100)
    assert "CUTLINE_PRICES" in failure(chat.post(), 403, "model_unpriced")["message"]
    assert chat.model.requests == []


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_with_no_usage_counts_by_its_estimate(keyed, priced, api, stream):
    chat = keyed(api, model=priced(usage="never"), stream=stream, monthly_usd=1)
    chat.say(filler(4000), reply=filler(1000))
    # A cent for the prompt, and a cent for the reply.
    assert described(chat)["spent_usd"] == pytest.approx(0.02, rel=0.5)


def test_a_stream_that_breaks_off_counts_with_its_output(keyed, priced, api):
    chat = keyed(api, model=priced(), stream=True, monthly_usd=1)
    chat.model.script(Reset(after=-3, reply=filler(1000)))
    chat.post()
    assert eventually(lambda: described(chat)["spent_usd"], "the charge") > 0.005


def test_summaries_and_relayed_calls_count(keyed, priced):
    chat, summarizer = (
        keyed(model=priced(default=Say("Hi", usage=Tokens(1, 0))), monthly_usd=9),
        priced(default=A_DOLLAR),
    )
    chat.summarize_with(summarizer)
    ok(
        chat.rest(
            "PUT", body={"messages": [chat.question(filler(100)), {"role": "assistant", "content": "Hi"}]}
        )
    )
    chat.compact()
    assert described(chat)["spent_usd"] == 1
    relayed = {"model": summarizer.name, "input": "Hi", "conversation": "held-upstream"}
    refused = chat.server.http.post(
        "/v1/responses", json=relayed | {"background": True}, headers=chat.headers
    )
    assert failure(refused, 403)["param"] == "background"
    ok(chat.server.http.post("/v1/responses", json=relayed, headers=chat.headers))
    assert described(chat)["spent_usd"] == 2
