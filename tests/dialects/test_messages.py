"""What is particular to Anthropic's Messages API."""

import json

import pytest

from tests.support.checks import ok
from tests.support.environment import LOOPBACK, free_port
from tests.support.marks import full_or_append, streamed_or_not
from tests.support.replies import Call, Error, Reset, Say, Tokens
from tests.support.sse import read_events
from tests.support.transcript import filler

MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
SYSTEM = [
    {"type": "text", "text": "x-anthropic-billing-header: cc_version=2"},
    {"type": "text", "text": "Be brief."} | MARK,
]


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def anthropic_error(response, status):
    body = ok(response, status)
    assert body["type"] == "error"
    assert body["error"]["message"]
    return body["error"]


@full_or_append
@pytest.mark.parametrize("system", ["Be brief.", SYSTEM], ids=["string", "blocks"])
def test_the_top_level_system_goes_as_given_and_never_holds_the_summary(
    converse, summarizer, history, system
):
    chat = converse("messages", instructions=system, history=history)
    chat.talk(3)
    chat.summarize_with(summarizer)
    chat.compact(keep_turns=1)
    if history == "append":
        chat.instructions = None
    sent = chat.say().sent
    assert (sent.summarized, sent.turns) == ([1, 2], [3, 4])
    assert sent.body["system"] == chat.get("/context")["instructions"] == system
    assert summarizer.last.api == "messages"


def test_a_system_message_inside_the_chat_stays_in_place(converse, upstream):
    chat = converse("messages", model=upstream.model(template=False))
    chat.policy(keep_turns=1)
    chat.talk(2)
    reminder = {"role": "system", "content": "The user is on a phone."}
    chat.send([chat.question(), reminder])
    chat.turn += 1
    sent = chat.say().sent
    assert [message["role"] for message in sent.messages] == ["user", "system", "assistant", "user"]
    assert sent.messages[1] == reminder


def test_a_cache_mark_that_moves_each_turn_goes_upstream_and_makes_no_branch(converse):
    chat = converse("messages", id=None, body={"tools": [{"name": "lookup", "input_schema": {}} | MARK]})
    chat.policy(keep_turns=2)
    ids = set()
    for turn in range(1, 6):
        question = {"role": "user", "content": [text(f"[q{turn}]", **MARK)]}
        sent = chat.send([question]).sent
        assert sent.messages[-1] == question
        assert json.dumps(sent.messages).count("cache_control") == 1
        assert sent.body["tools"] == chat.body["tools"]
        question["content"] = f"[q{turn}]"
        ids.add(chat.id)
    assert sent.turns == [3, 4, 5]
    assert len(ids) == 1
    assert chat.get("/export")["branches"] == []


def test_a_cleared_result_keeps_its_marks_and_the_text_beside_it(converse):
    chat = converse("messages")
    chat.policy(context_window=4000, keep_tool_results=1)
    chat.model.script(Say(calls=[Call(id="first")]), *(Say(calls=[Call(id=f"c{n}")]) for n in range(3)))
    chat.ask()
    result = {"type": "tool_result", "tool_use_id": "first", "is_error": True} | MARK
    chat.send([{"role": "user", "content": [result | {"content": [text(filler(2000))]}, text("Try again.")]}])
    for n in range(3):
        sent = chat.send(chat.wire.results([(f"c{n}", filler(500))])).sent
    cleared, remark = sent.messages[2]["content"]
    assert len(json.dumps(cleared.pop("content"))) < 150
    assert (cleared, remark) == (result, text("Try again."))
    assert chat.get()["turns"] == 1


@streamed_or_not
def test_anthropics_headers_and_the_query_string_are_passed_on(converse, stream):
    headers = {"x-api-key": "sk-ant-1", "anthropic-beta": "a-2026-01-01,b-2026-02-02"}
    chat = converse("messages", stream=stream, headers=headers, body={"metadata": {"user_id": "u1"}})
    request = chat.request()
    request.url = request.url.copy_set_param("beta", "true")
    assert chat.server.http.send(request).status_code == 200
    sent = chat.model.last
    assert sent.query == {"beta": "true"}
    assert {name: sent.headers[name] for name in headers} == headers
    assert sent.headers["anthropic-version"] == "2023-06-01"
    assert sent.body["metadata"] == {"user_id": "u1"}
    assert "x-workspace" not in sent.headers


def test_the_summarizer_is_called_with_the_callers_key_and_a_version(converse, summarizer):
    chat = converse("messages", headers={"x-api-key": "sk-ant-1"})
    chat.summarize_with(summarizer, keep_turns=1)
    chat.talk(2)
    sent = summarizer.wait()
    assert sent.headers["x-api-key"] == "sk-ant-1"
    assert sent.headers["anthropic-version"]


@streamed_or_not
def test_the_prompt_size_includes_cache_reads_and_writes(converse, stream):
    chat = converse("messages", stream=stream)
    chat.policy(context_window=10_000)
    chat.say(reply=Say("Answer", usage=Tokens(prompt=7000, completion=500, cached=4000)))
    usage = chat.usage()
    assert (usage["prompt_tokens"], usage["cached_tokens"], usage["completion_tokens"]) == (7000, 4000, 500)
    assert (usage["used_tokens"], usage["percent"], usage["level"]) == (7500, 75, "warning")


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"messages": "Hello"}, "messages"), ({"messages": [{"role": "robot", "content": "x"}]}, "role")],
)
def test_a_malformed_request_is_refused_in_anthropics_shape(converse, fields, named):
    chat = converse("messages", body=fields)
    error = anthropic_error(chat.post(), 422)
    assert error["type"] == "invalid_request_error"
    assert named in error["message"]
    assert chat.model.requests == []


def test_cutlines_other_errors_take_anthropics_shape_too(converse, start_server):
    server = start_server(f"http://{LOOPBACK}:{free_port()}/v1", admin_key="admin", upstream_api_key="key")
    anthropic_error(converse("messages", server=server).post(), 502)
    anthropic_error(converse("messages", server=server, id="no spaces").post(), 422)
    anthropic_error(server.http.post("/v1/messages", content=b"{"), 400)
    with server.client("wrong") as stranger:
        for path in ("/v1/messages", "/v1/messages/count_tokens", "/w/a/a/b/v1/messages"):
            assert anthropic_error(stranger.post(path, json={}), 401)["type"] == "authentication_error"


def test_an_overloaded_upstream_is_relayed_as_it_answered(converse):
    chat = converse("messages")
    chat.model.script(Error(529, "Overloaded", headers={"request-id": "req_1", "x-should-retry": "true"}))
    response = chat.post()
    assert ok(response, 529) == chat.wire.error(529, "Overloaded", None)
    assert (response.headers["request-id"], response.headers["x-should-retry"]) == ("req_1", "true")


def test_a_broken_stream_ends_in_a_named_error_event(converse):
    chat = converse("messages", stream=True)
    chat.model.script(Reset(after=3))
    response = chat.post()
    assert [event["type"] for event in read_events(response.content)][-2:] == ["content_block_delta", "error"]
    assert "event: error\n" in response.text


def test_count_tokens_is_cut_and_stores_nothing(converse, upstream):
    chat = converse("messages")
    chat.policy(keep_turns=1)
    chat.talk(3)
    body = {"model": chat.model.name, "messages": [*chat.transcript, chat.question()]}
    headers = {"x-workspace": chat.workspace, "x-conversation-id": chat.id, "anthropic-beta": "counting"}
    counted = ok(chat.server.http.post("/v1/messages/count_tokens?beta=true", json=body, headers=headers))
    [sent] = [
        request
        for request in upstream.requests
        if request.path.endswith("count_tokens") and request.body["model"] == chat.model.name
    ]
    assert sent.turns == [3, 4]
    assert counted == {"input_tokens": sent.tokens}
    assert (sent.query, sent.headers["anthropic-beta"]) == ({"beta": "true"}, "counting")
    assert chat.stored() == chat.transcript


@full_or_append
def test_the_providers_compaction_block_outlives_a_cut(converse, history):
    chat = converse("messages", history=history)
    chat.policy(keep_turns=1)
    content = [{"type": "compaction", "content": "What came before"}, text("Answer")]
    chat.say()
    chat.say(reply=Say("Answer", body={"content": content}))
    sent = chat.talk(3).sent
    assert sent.turns == [2, 4, 5]
    assert sent.messages[1] == {"role": "assistant", "content": content}


def test_a_prefilled_reply_is_continued_and_the_next_turn_is_valid(converse):
    chat = converse("messages")
    chat.policy(keep_turns=1)
    chat.say()
    prefill = {"role": "assistant", "content": "The answer is"}
    chat.model.script(" 42.")
    assert chat.send([chat.question(), prefill]).sent.messages[-1] == prefill
    chat.turn += 1
    chat.transcript[-2:] = [{"role": "assistant", "content": "The answer is 42."}]
    assert chat.say().sent.texts() == ["[q2] Question", "The answer is 42.", "[q3] Question"]
    assert chat.stored() == chat.transcript


def test_an_empty_reply_is_stored_as_it_is_and_spoils_no_later_request(converse):
    chat = converse("messages", history="append")
    chat.say(reply=Say(""))

    assert chat.say().sent.turns == [1, 2]
    assert chat.stored()[1]["content"] == []


def test_going_on_with_a_compacted_turn_leaves_no_gap(converse, summarizer):
    chat = converse("messages")
    chat.summarize_with(summarizer)
    chat.talk(5)
    chat.compact()

    sent = chat.send([]).sent

    assert sent.summarized + sent.turns == [1, 2, 3, 4, 5]
