"""Every call that the upstream bills is charged once, whether or not anything of it is stored."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from tests.operation.rows import execute
from tests.support.checks import ok
from tests.support.environment import eventually, unique
from tests.support.marks import on_both_databases, streamed_or_not
from tests.support.replies import Call, Error, Gate, Raw, Reset, Say, Tokens
from tests.support.sse import event
from tests.support.transcript import filler
from tests.support.upstream import json_reply

ANSWER = Say("A long answer " * 20, usage=Tokens(1000, 100))
SIZES = {"input_tokens": 1000, "output_tokens": 100}
SLOW_COMMIT = (
    "CREATE TABLE proceed (go int)",
    "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
    "WHILE NOT EXISTS (SELECT FROM proceed) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NULL; END $$",
    "CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON charges INITIALLY DEFERRED "
    "FOR EACH ROW WHEN (NEW.kind = 'chat') EXECUTE FUNCTION hold()",
)


def run_sql(server, statement):
    def run(connection):
        result = connection.execute(text(statement))
        return result.returns_rows and result.all()

    return execute(server, run)


def total(chat):
    sums = ok(chat.server.http.get(f"{chat.workspace_path}/report"))["total"]
    return sums["requests"], sums["usd"]


def post(chat, path, body, **headers):
    return chat.server.http.post(f"/v1/{path}", json=body, headers={"x-workspace": chat.workspace, **headers})


@on_both_databases
@pytest.mark.parametrize("who", ["client", "upstream"])
def test_a_stream_that_breaks_off_is_charged_for_what_it_reported(converse, priced, api, who):
    chat = converse(api, model=priced(), stream=True)
    chat.say(reply=ANSWER)
    chat.model.script(Gate(ANSWER, after=5) if who == "client" else Reset(5, ANSWER))

    response = chat.post(stream=True)
    next(response.iter_bytes()) if who == "client" else response.read()
    response.close()

    eventually(lambda: chat.get("/cost")["requests"] == 2, "the charge")
    # Only Anthropic reports the prompt as a stream opens.
    usd, unpriced = (0.0035 + 0.00251, 0) if api == "messages" else (0.0035, 1)
    assert (chat.get("/cost")["usd"], chat.get("/cost")["unpriced_requests"]) == (
        pytest.approx(usd),
        unpriced,
    )
    assert chat.read(chat.stored()).turns == [1]


def test_a_stream_that_ends_after_its_opening_is_charged_for_the_prompt(converse, priced):
    chat = converse("messages", model=priced(), stream=True)
    chat.model.script(
        Raw([event({"type": "message_start", "message": {"usage": SIZES | {"output_tokens": 0}}})])
    )
    chat.post()
    eventually(lambda: total(chat) == (1, 0.0025), "the charge")


def test_a_client_that_leaves_during_the_commit_is_charged_once(converse, priced, start_server, postgres):
    server = start_server(database_url=postgres.new_database())
    chat = converse(model=priced(), server=server, stream=True)
    # Each commit of a chat's charge waits until a row is in `proceed`.
    for statement in SLOW_COMMIT:
        run_sql(server, statement)
    chat.model.script(gate := Gate(ANSWER, after=5))
    response = chat.post(stream=True)
    gate.release()
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    eventually(lambda: run_sql(server, sleeping), "the commit to begin")

    response.close()
    eventually(lambda: "/v1/chat/completions" in server.logs, "the request to end")
    run_sql(server, "INSERT INTO proceed VALUES (1)")

    server.restart()
    assert total(chat) == (1, 0.0035)


def test_changing_a_stored_object_is_not_charged(converse, upstream, monkeypatch):
    chat = converse()
    monkeypatch.setitem(
        upstream.routes, "/v1/threads/a/runs/b", json_reply({"model": "gpt-4o", "usage": SIZES})
    )
    ok(post(chat, "threads/a/runs/b", {"metadata": {}}, authorization="Bearer own-key"))
    assert total(chat) == (0, 0)


def test_a_refusal_costs_nothing(converse, priced):
    opening = {"type": "message_start", "message": {"content": [], "usage": SIZES | {"output_tokens": 1}}}
    refusal = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    chat = converse("messages", model=priced(), stream=True)
    chat.model.script(Error(429), Raw([event(opening), event(refusal)]), json_reply(refusal))
    for _ in range(3):
        chat.post()
    chat.say(reply=ANSWER)
    assert total(chat) == (1, 0.0035)


@pytest.mark.parametrize(
    "choice", [{"finish_reason": "error"}, {"message": {"content": 7}}], ids=["failed", "malformed"]
)
def test_a_reply_that_cannot_be_stored_is_charged(converse, priced, choice):
    chat = converse(model=priced())
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    chat.model.script(json_reply({"choices": [choice], "usage": usage}))
    chat.post()
    assert total(chat) == (1, 0.0035)


@on_both_databases
def test_an_append_that_gets_409_is_charged(converse, priced):
    chat = converse(model=priced(), history="append")
    chat.say(reply=ANSWER)
    gate = Gate(Say(calls=[Call()], usage=Tokens(1000, 100)))
    chat.model.script(gate, gate)
    with ThreadPoolExecutor(2) as pool:
        racing = [pool.submit(chat.post) for _ in range(2)]
        gate.wait(2)
        gate.release()
    assert sorted(each.result().status_code for each in racing) == [200, 409]
    eventually(lambda: chat.get("/cost")["usd"] == pytest.approx(3 * 0.0035), "the charge")


def test_a_summary_is_charged_though_the_request_that_waited_for_it_is_refused(converse, priced, upstream):
    earlier, summarizer = converse(id="earlier"), priced(kind=upstream.summarizer)
    earlier.talk(8, filler(300))
    chat = converse(model=priced(), workspace=unique("workspace"))
    chat.summarize_with(summarizer, context_window=2000)
    chat.transcript = earlier.transcript
    chat.model.script(Error(429))

    assert chat.post().status_code == 429

    assert total(chat)[0] == len(summarizer.requests) > 0


def test_the_parts_of_a_summary_are_charged_though_its_conversation_is_deleted(converse, upstream):
    chat, summarizer = converse(), upstream.summarizer(listing={"max_model_len": 1500})
    chat.talk(6, filler(400))
    chat.summarize_with(summarizer)
    summarizer.script("Notes", gate := Gate("Notes"))
    chat.compact(wait=False)
    gate.wait()

    chat.rest("DELETE")

    eventually(lambda: total(chat)[0] == 6 + 1, "the charge")


@streamed_or_not
def test_a_request_that_cannot_be_managed_is_charged(converse, priced, stream):
    body = {"conversation": "conv_1", "service_tier": "priority"}
    chat = converse("responses", model=priced("gpt-6.3-astra"), stream=stream, body=body)
    assert chat.say(reply=ANSWER).response.headers["x-context-managed"] == "false"
    assert total(chat) == (1, 0.024)


@on_both_databases
def test_a_providers_compaction_is_charged_to_its_conversation(converse, priced, upstream, monkeypatch):
    chat = converse("responses", model=priced())
    chat.say(reply=ANSWER)
    monkeypatch.setitem(upstream.routes, "/v1/responses/compact", json_reply({"output": [], "usage": SIZES}))
    ok(post(chat, "responses/compact", {"model": chat.model.name}, **{"x-conversation-id": chat.id}))
    assert chat.get("/cost")["usd"] == pytest.approx(0.007)


@pytest.mark.parametrize(
    ("path", "reply", "expected"),
    [
        ("embeddings", None, (1, 0.0000025)),
        (
            "completions",
            json_reply({"usage": {"prompt_tokens": 1000, "completion_tokens": 100}}),
            (1, 0.0035),
        ),
        ("images/edits", Raw([event({"b64_json": "AA"}), event({"usage": SIZES})]), (1, 0.0035)),
        ("audio/speech", Raw([b"RIFF"], content_type="audio/wav"), (1, None)),
        ("audio/translations", Error(400), (0, 0)),
        ("moderations", json_reply({"model": "gpt-4o"}), (0, 0)),
        ("responses/resp_paid/cancel", json_reply({"model": "gpt-4o", "usage": SIZES}), (0, 0)),
        ("rerank", json_reply({"model": "gpt-4o", "usage": {"total_tokens": 1000}}), (1, 0.0025)),
        ("vector_stores", json_reply({"id": "vs_1"}), (0, 0)),
    ],
)
def test_a_relayed_route_is_charged_if_it_is_billed(converse, upstream, monkeypatch, path, reply, expected):
    chat = converse()
    if reply:
        monkeypatch.setitem(upstream.routes, f"/v1/{path}", reply)
    post(chat, path, {"model": "gpt-4o", "input": "Hi"}, authorization="Bearer own-key")
    assert upstream.requests[-1].path == f"/v1/{path}"
    assert total(chat) == expected


@on_both_databases
def test_a_model_name_that_cannot_be_stored_fails_no_relayed_call(converse):
    chat = converse()
    body = json.dumps({"model": "a\0\ud800", "input": "Hi"})
    ok(chat.server.http.post("/v1/embeddings", content=body, headers={"x-workspace": chat.workspace}))
    assert total(chat) == (1, None)


@on_both_databases
def test_a_call_gains_a_price_once_it_is_known_and_then_keeps_it(converse, start_server, upstream):
    chat = converse(server=start_server())
    chat.policy(keep_turns=1)
    chat.talk(3, filler(100), reply=ANSWER)
    chat.model.usage = "never"
    chat.say()
    assert total(chat) == (4, None)

    chat.server.restart(prices={chat.model.name: {"input": 1, "output": 10}})

    eventually(lambda: total(chat) == (4, 0.006), "the prices")
    cost = chat.get("/cost")
    assert (cost["unpriced_requests"], cost["usd_without_cutline"] > cost["usd"]) == (1, True)
    chat.server.restart(prices={"*": {"input": 50, "output": 50}})
    chat.say()
    assert total(chat) == (5, 0.006)
