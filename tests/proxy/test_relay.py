"""Cutline is transparent: what it does not manage passes both ways unchanged."""

import json
import socket

import pytest

from tests.support.checks import failure, ok, proxy_failure
from tests.support.environment import LOOPBACK, eventually
from tests.support.marks import full_or_append, streamed_or_not
from tests.support.replies import Call, Error, Gate, Raw, Reset, Say

PIXEL = "data:image/png;base64,iVBORw0KGgo="


@streamed_or_not
def test_a_request_that_needs_no_cut_goes_upstream_as_it_came(converse, api, stream):
    chat = converse(api, stream=stream, instructions="Be brief.")
    chat.body = {"temperature": 0.25, "tools": [chat.wire.TOOL], "x_vendor": {"ids": [2**70, None, 1e-9]}}
    chat.say(calls=2, image=PIXEL)
    request = chat.request([chat.question() | {"x_note": "kept"}])

    status = chat.server.http.send(request).status_code

    received = dict(chat.model.last.body)
    if stream and api == "chat":
        assert received.pop("stream_options") == {"include_usage": True}
    assert (status, received) == (200, json.loads(request.content))


@streamed_or_not
def test_the_reply_reaches_the_client_byte_for_byte(converse, api, stream):
    chat = converse(api, stream=stream)
    say = Say("Héllo 🌍", [Call()], "Hmm", extra={"x_mood": "calm"}, body={"x_region": "eu"})
    reply = chat.wire.render({"model": chat.model.name, "messages": []}, say, None)
    pieces = list(chat.wire.stream({}, reply)) if stream else [json.dumps(reply, indent=3).encode()]
    content_type = "text/event-stream" if stream else "application/json"
    chat.model.script(Raw(pieces, content_type=content_type))

    response = chat.post()

    assert response.content == b"".join(pieces)
    assert response.headers["content-type"].startswith(content_type)


@full_or_append
@streamed_or_not
def test_reasoning_and_vendor_fields_of_a_call_return_upstream(converse, api, history, stream):
    chat = converse(api, stream=stream, history=history)
    signature = {"google": {"thought_signature": "c2lnbmVk"}}
    call = Call(extra={"extra_content": signature})
    chat.model.script(Say(calls=[call], reasoning="I should look this up."))

    first = chat.ask()
    sent = chat.send(chat.wire.results([(call.id, "Sunny")])).sent

    assert json.dumps(signature) in json.dumps(first.reply)
    assert [part.text for part in sent.parts("reasoning")] == ["I should look this up."]
    assert [filled(message) for message in sent.messages[1:-1]] == [filled(m) for m in first.reply]


def filled(message):
    return {name: value for name, value in message.items() if value}


def test_a_stream_is_relayed_as_it_arrives(converse, api):
    chat = converse(api, stream=True)
    gate = Gate("Early and late", after=4)
    chat.model.script(gate)

    response = chat.post(stream=True)
    lines = response.iter_lines()

    assert any("Earl" in line for line in lines)
    gate.release()
    assert any('"te"' in line for line in lines)
    response.close()


@streamed_or_not
@pytest.mark.parametrize("status", [400, 401, 429, 503])
def test_upstream_errors_are_relayed_and_leave_no_turn(converse, api, stream, status):
    chat = converse(api, stream=stream)
    chat.say()
    body = b'{ "error": {"message": "Not now",  "x_detail": [1]} }'
    headers = {"retry-after": "7", "retry-after-ms": "7000", "x-should-retry": "false"}
    chat.model.script(Raw([body], status, "application/json", headers))

    response = chat.post()

    assert (response.status_code, response.content) == (status, body)
    assert {name: response.headers.get(name) for name in headers} == headers
    assert len(chat.model.requests) == 2
    assert chat.read(chat.stored()).turns == [1]


def test_an_error_page_that_is_not_json_is_relayed(converse):
    chat = converse()
    chat.model.script(Raw([b"<h1>Bad gateway</h1>"], 502, "text/html"))

    response = chat.post()

    assert (response.status_code, response.text) == (502, "<h1>Bad gateway</h1>")
    failure(chat.rest("GET"), 404)


@streamed_or_not
def test_rate_limit_and_request_id_headers_are_relayed(converse, api, stream):
    chat = converse(api, stream=stream)
    headers = {
        "x-request-id": "req_1",
        "request-id": "req_2",
        "x-ratelimit-remaining-tokens": "99",
        "anthropic-ratelimit-requests-remaining": "4",
    }

    response = chat.say(reply=Say("Hi", headers=headers)).response

    assert {name: response.headers.get(name) for name in headers} == headers
    assert response.headers["x-conversation-id"] == "chat"
    assert response.headers["x-context-hidden-turns"] == "0"
    assert response.headers["x-cutline-request-id"]


def test_provider_headers_go_upstream_and_scope_headers_do_not(converse, api):
    passed = {"authorization": "Bearer sk-mine", "openai-project": "p1", "anthropic-beta": "a,b"}
    chat = converse(api, agent="support", history="append", headers=passed)

    received = chat.say().sent.headers

    assert {name: received.get(name) for name in passed} == passed
    assert not [name for name in ("x-workspace", "x-agent", "x-history") if name in received]


def test_a_summary_is_requested_with_the_credential_of_the_call_that_started_it(converse, summarizer):
    chat = converse(headers={"authorization": "Bearer sk-chatting"})
    chat.summarize_with(summarizer, keep_turns=1)
    chat.talk(2)
    chat.settle()

    chat.headers["authorization"] = "Bearer sk-compacting"
    chat.compact()

    credentials = [request.headers["authorization"] for request in summarizer.requests]
    assert credentials == ["Bearer sk-chatting", "Bearer sk-compacting"]


def test_models_embeddings_and_token_counts_are_relayed(server, upstream):
    model = upstream.model(listing={"x_tier": "gold"})
    question = {"model": model.name, "messages": [{"role": "user", "content": "one two three"}]}

    listed = ok(server.http.get("/v1/models"))["data"]
    embedded = ok(server.http.post("/v1/embeddings", json={"model": model.name, "input": ["abc"]}))
    counted = ok(server.http.post("/v1/messages/count_tokens", json=question))

    assert [entry["x_tier"] for entry in listed if entry["id"] == model.name] == ["gold"]
    assert embedded["data"][0]["embedding"] == [3, 0.5]
    assert counted == {"input_tokens": 7}


def test_the_base_url_can_name_the_scope(converse, api, workspace):
    chat = converse(api)
    scoped = f"/w/{workspace}/a/planner/v1"
    ok(chat.server.http.patch(f"{chat.workspace_path}/agents/planner/policy", json={"keep_turns": 0}))
    request = chat.request()
    request.url = request.url.copy_with(path=scoped + chat.wire.PATH)
    del request.headers["x-workspace"]

    ok(chat.server.http.send(request))

    assert chat.get()["agent"] == "planner"
    assert chat.context().turns == []
    assert ok(chat.server.http.get(f"{scoped}/models"))["data"]


def test_an_upstream_that_hangs_up_is_a_502(converse, api):
    chat = converse(api)
    chat.say()
    chat.model.default = Reset()

    proxy_failure(chat.post(), 502, api)

    assert chat.read(chat.stored()).turns == [1]


def test_an_unreachable_upstream_is_a_502_and_a_silent_one_a_504(converse, start_server):
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        closed = {"url": f"http://{LOOPBACK}:{deaf.getsockname()[1]}/v1", "models": ["away"]}
        server = start_server(upstreams=[closed], upstream_timeout=0.5)
        for api in ("chat", "responses", "messages"):
            chat = converse(api, server=server, body={"model": "away"})
            proxy_failure(chat.post(), 502, api)

            chat.body = {}
            chat.model.script(Gate())
            proxy_failure(chat.post(), 504, api)
            eventually(lambda chat=chat: chat.model.last.closed_early, "the silent call to be closed")
            failure(chat.rest("GET"), 404)
    assert "Traceback" not in server.logs


def test_a_rate_limit_that_speaks_of_tokens_is_not_retried(converse, api):
    chat = converse(api)
    chat.talk(3)
    chat.model.script(Error(429, "Too many tokens, please reduce the length", "rate_limit_exceeded"))

    assert chat.post().status_code == 429
    assert len(chat.model.requests) == 4


def test_a_websocket_is_refused_with_the_status_that_ends_the_attempts(server):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-key": "a2V5"}

    failure(server.http.get("/v1/responses", headers=upgrade), 426, "websocket_unsupported")
    failure(server.http.get("/v1/responses"), 405)
    assert "pip install" not in server.logs
