"""What is particular to OpenAI's Responses API: its items, and its other routes."""

import pytest

from tests.support.checks import ok
from tests.support.environment import unique
from tests.support.marks import each_strategy, full_or_append, streamed_or_not
from tests.support.replies import Call, Gate, Raw, Reset, Say
from tests.support.sse import read_events
from tests.support.transcript import filler
from tests.support.upstream import json_reply


def reason_and_call(chat, output="Sunny"):
    chat.model.script(Say(calls=[Call(), Call()], reasoning="Look it up"))
    return chat.say(
        output=output, reply=Say("Answer", reasoning="Now answer", extra={"phase": "final_answer"})
    )


def test_a_string_input_is_a_user_message_that_items_can_continue(converse):
    chat = converse("responses", id=None, body={"input": "Hello"})
    first = chat.send([chat.wire.user("Hello")])
    assert first.sent.texts() == ["Hello"]

    known_as, chat.body = chat.id, {}
    chat.transcript[0] = {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_text", "text": "Hello"}],
    }
    chat.say()
    assert chat.id == known_as
    assert (chat.get()["turns"], chat.get()["api"], chat.get()["title"]) == (2, "responses", "Hello")


def test_both_kinds_of_instructions_outlive_a_cut(converse):
    developer = {"role": "developer", "content": "Use metric units."}
    chat = converse("responses", instructions=[developer], body={"instructions": "Be brief."})
    chat.policy(keep_turns=1)
    sent = chat.talk(4).sent
    assert (sent.body["instructions"], sent.messages[0], sent.turns) == ("Be brief.", developer, [3, 4])


@each_strategy
@streamed_or_not
@full_or_append
def test_reasoning_stays_with_its_successor_untouched(converse, summarizer, strategy, stream, history):
    chat = converse("responses", stream=stream, history=history)
    chat.policy(keep_turns=1, strategy=strategy, summarizer_model=summarizer.name)
    for _ in range(3):
        start = len(chat.transcript)
        reason_and_call(chat)
        chat.settle()
    turn = chat.transcript[start:]
    sent = chat.say().sent
    assert sent.turns[-2:] == [3, 4]
    assert 2 not in sent.turns
    assert sent.messages[-len(turn) - 1 : -1] == turn


def test_clearing_outputs_leaves_reasoning_and_calls_as_they_were(converse):
    chat = converse("responses")
    chat.policy(context_window=4000, keep_tool_results=2)
    for _ in range(5):
        last = reason_and_call(chat, filler(300))
    pairs = zip(last.sent.messages, chat.transcript, strict=False)
    assert {ours["type"] for sent, ours in pairs if sent != ours} == {"function_call_output"}


@pytest.mark.parametrize("id", ["chat", None])
def test_a_client_that_drops_reasoning_and_ids_stays_in_its_conversation(converse, id):
    chat = converse("responses", id=id)
    seen = set()
    for turn in range(1, 5):
        sent = reason_and_call(chat).sent
        seen.add(chat.id)
        chat.transcript = [
            {name: value for name, value in item.items() if name not in ("id", "status", "phase")}
            for item in chat.transcript
            if item.get("type") != "reasoning"
        ]
        if turn == 2:
            chat.compact(keep_turns=1)
    assert len(seen) == 1
    assert sent.turns == [2, 3, 4]
    assert [part.text for part in sent.parts("reasoning")] == ["Look it up"]
    assert chat.get()["turns"] == 4
    # Nothing is lost: each reply stays as the model gave it, with its reasoning.
    export = chat.get("/export")
    assert [item.get("type") for item in export["messages"]].count("reasoning") >= 4
    assert export["branches"] == []


def test_a_reply_cut_off_in_its_reasoning_does_not_spoil_the_next_request(converse):
    chat = converse("responses", history="append")
    chat.say(reply=Say(reasoning="Let me think", cut_off=True))
    assert chat.say().sent.turns == [1, 2]


def test_custom_and_built_in_tools_stay_paired_and_start_no_turn(converse, upstream):
    chat = converse("responses", model=upstream.model(template=False))
    chat.policy(keep_turns=1)
    calls = [
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}},
        {"type": "custom_tool_call", "call_id": "patch", "name": "apply_patch", "input": "*** Begin Patch"},
        {"type": "shell_call", "call_id": "shell", "action": {"commands": ["ls"]}},
    ]
    results = [
        {"type": "custom_tool_call_output", "call_id": "patch", "output": "Done"},
        {"type": "shell_call_output", "call_id": "shell", "output": [{"stdout": "a.py"}]},
    ]
    chat.say()
    chat.model.script(Say("", body={"output": calls}))
    chat.ask()
    chat.send(results)
    assert chat.say().sent.messages[1:6] == [*calls, *results]
    assert chat.say().sent.messages == chat.transcript[-4:-1]


def test_the_providers_compaction_item_outlives_cuts(converse, upstream):
    chat = converse("responses", model=upstream.model(template=False))
    chat.policy(keep_turns=1)
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "sealed"}
    chat.transcript = [chat.wire.user("The first task"), item]
    sent = chat.talk(4).sent
    assert sent.turns == [3, 4]
    assert sent.messages.count(item) == 1


def test_a_broken_stream_ends_in_an_error_event_and_no_completed_one(converse):
    chat = converse("responses", stream=True)
    chat.model.script(Reset(after=4))
    kinds = [event["type"] for event in read_events(chat.post().content)]
    assert kinds[-2:] == ["response.output_text.delta", "error"]


@pytest.mark.parametrize(
    ("method", "route"),
    [
        ("GET", "{id}"),
        ("DELETE", "{id}"),
        ("GET", "{id}/input_items"),
        ("POST", "{id}/cancel"),
        ("POST", "compact"),
        ("POST", "input_tokens"),
    ],
)
@pytest.mark.parametrize("base", ["/v1", "/w/team/a/bot/v1"])
def test_other_routes_are_relayed(server, upstream, monkeypatch, method, route, base):
    path = "/responses/" + route.format(id=unique("resp"))
    monkeypatch.setitem(upstream.routes, f"/v1{path}", json_reply({"from": path}, 202))
    body = {"model": unique("model"), "input": "Hello"} if method == "POST" else None
    headers = {"authorization": "Bearer sk-1"}
    response = server.http.request(method, base + path, json=body, params={"limit": "2"}, headers=headers)
    assert ok(response, 202) == {"from": path}
    sent = [request for request in upstream.requests if request.path == f"/v1{path}"][-1]
    assert (sent.method, sent.body, sent.query) == (method, body, {"limit": "2"})
    assert sent.headers["authorization"] == "Bearer sk-1"


def test_a_resumed_stream_is_relayed_as_it_arrives(server, upstream, monkeypatch):
    path, gate = f"/v1/responses/{unique('resp')}", Gate()
    monkeypatch.setitem(upstream.routes, path, Raw([b"data: 1\n\n", gate, b"data: 2\n\n"]))
    with server.http.stream("GET", path, params={"stream": "true"}) as response:
        lines = response.iter_lines()
        assert next(lines) == "data: 1"
        gate.release()
        assert "data: 2" in list(lines)


def test_old_shell_outputs_are_cleared_and_keep_their_shape(converse, upstream):
    chat = converse("responses", model=upstream.model(template=False))
    chat.policy(context_window=4000)
    printed = {"stdout": filler(300), "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
    items = [chat.question()]
    for call_id in map(str, range(14)):
        items.append({"type": "shell_call", "call_id": call_id, "action": {"commands": ["ls"]}})
        items.append({"type": "shell_call_output", "call_id": call_id, "output": [printed]})

    sent = chat.send(items).sent.messages

    [cleared] = sent[2]["output"]
    assert "cleared" in cleared["stdout"]
    assert cleared["outcome"] == printed["outcome"]
    assert (len(sent), sent[-1]) == (len(items), items[-1])
