"""Agent turns: old tool outputs go first, and what the policy protects goes only when nothing else fits."""

import json

import pytest

from tests.support.marks import each_strategy
from tests.support.replies import Call, Say
from tests.support.transcript import filler
from tests.window.histories import QUESTION, ROOM, WINDOW, cuts, outputs, preload, through

OUTPUT = filler(300)


@pytest.fixture
def chat(converse, upstream, api):
    chat = converse(api, model=upstream.model(window=WINDOW), instructions="Be brief.")
    chat.body["max_tokens"] = 1000
    chat.policy(context_window=WINDOW)
    return chat


def shortened(chat):
    return [row for row in chat.messages() if row["shortened"]]


@each_strategy
def test_one_turn_of_three_windows_keeps_its_task_and_its_newest_result(chat, strategy, summarizer):
    chat.policy(strategy=strategy, summarizer_model=summarizer.name)
    chat.say("Fix the build", calls=1, rounds=40, output=OUTPUT)
    assert chat.model.refused == []
    for request in chat.model.requests[1:]:
        assert request.texts()[:2] == ["Be brief.", "[q1] Fix the build"]
        assert outputs(request)[-1] == OUTPUT
    assert len(chat.context().parts("call")) + chat.boundary()["hidden_steps"] == 40
    assert chat.stored() == chat.transcript


def test_old_outputs_become_a_short_note_in_batches(chat):
    chat.policy(keep_tool_results=2)
    chat.say(calls=1, rounds=30, output=filler(150))
    batches = cuts(chat.model.requests)
    assert 1 <= len(batches) <= 5
    for before, after in batches:
        assert before.tokens > 0.7 * ROOM
        assert outputs(after)[-2:] == [filler(150)] * 2
        assert 0 < len(outputs(after)[0]) < 100
        assert after.parts("call")[:-1] == before.parts("call")


def test_outputs_are_cleared_before_any_turn_falls_out(chat):
    chat.policy(keep_tool_results=1)
    last = chat.talk(10, calls=1, output=OUTPUT)
    assert last.sent.turns == through(10)
    assert outputs(last.sent)[0] != OUTPUT

    context, boundary, rows = chat.context(), chat.boundary(), shortened(chat)
    notes = [text for text in outputs(context) if text != OUTPUT]
    assert context.extends(last.sent)
    assert (boundary["hidden_turns"], boundary["reason"]) == (0, "tokens")
    assert boundary["shortened_messages"] == len(notes)
    assert [part["text"] for row in rows for part in row["sent_parts"]] == notes
    assert {part["text"] for row in rows for part in row["parts"]} == {OUTPUT}


def test_nothing_is_cleared_without_pressure(chat):
    chat.policy(keep_tool_results=1)
    assert outputs(chat.talk(8, calls=2, output=filler(50)).sent) == [filler(50)] * 16


def test_with_no_limit_on_outputs_turns_fall_out_instead(chat):
    chat.policy(keep_tool_results=None)
    assert chat.talk(12, calls=1, output=OUTPUT).hidden_turns > 0
    assert {text for request in chat.model.requests for text in outputs(request)} == {OUTPUT}


@pytest.mark.parametrize("keep_tool_results", [None, 50])
def test_protected_outputs_are_cleared_only_when_the_request_would_not_fit(chat, keep_tool_results):
    chat.policy(keep_tool_results=keep_tool_results)
    chat.say(calls=1, rounds=14, output=OUTPUT)
    before, after = cuts(chat.model.requests)[0]
    assert before.tokens > 0.85 * ROOM
    assert after.tokens <= 0.42 * ROOM
    assert chat.model.refused == []


def test_keep_turns_gives_way_only_when_the_request_would_not_fit(chat):
    chat.policy(keep_turns=50)
    chat.talk(18, QUESTION)
    [(before, after)] = cuts(chat.model.requests)
    assert before.tokens > 0.9 * ROOM
    assert after.tokens <= 0.42 * ROOM
    assert chat.boundary()["reason"] == "tokens"


def test_the_opening_gives_way_only_when_the_request_would_not_fit(chat):
    chat.policy(strategy="keep_opening")
    chat.say(filler(1800))
    assert chat.talk(8, QUESTION).sent.turns[0] == 1
    assert 1 not in chat.say(filler(2400)).sent.turns
    assert chat.model.refused == []
    assert chat.say().sent.turns == [1, 10, 11]
    assert chat.context().turns == [1, 11]


def test_bulky_arguments_of_old_calls_are_shortened_and_stay_json(chat):
    arguments = {"path": "src/main.py", "content": filler(700)}
    chat.model.script(*(Say(calls=[Call("write", arguments)]) for _ in range(8)))
    last = chat.say("Write the files", output="Written")
    calls = [json.loads(part.text) for part in last.sent.parts("call")]
    assert chat.model.refused == []
    assert [call["path"] for call in calls] == ["src/main.py"] * 8
    assert len(calls[0]["content"]) < 400
    assert calls[-1] == arguments
    assert chat.context().extends(last.sent)
    assert {part["kind"] for row in shortened(chat) for part in row["sent_parts"]} == {"call"}
    assert chat.stored() == chat.transcript


@pytest.mark.parametrize("middle", [filler(20_000), "記録" * 10_000], ids=["words", "japanese"])
def test_an_oversized_result_loses_its_middle_and_says_so(chat, middle):
    log = f"FIRST LINE\n{middle}\nLAST LINE"
    last = chat.say("Read the log", calls=1, output=log)
    [sent] = outputs(last.sent)
    assert chat.model.refused == []
    assert sent.startswith(log[:200])
    assert sent.endswith(log[-200:])
    assert "left out" in sent
    assert last.sent.tokens > ROOM / 2
    assert last.sent.texts() == ["Be brief.", "[q1] Read the log"]
    assert chat.boundary()["shortened_messages"] == len(shortened(chat)) == 1
    assert log not in outputs(chat.context())
    assert chat.stored() == chat.transcript
    assert chat.say().sent.turns[-1] == 2
    assert chat.model.refused == []


def test_small_results_stay_whole_beside_oversized_ones(chat):
    results = [filler(9000), "exit status 0", filler(6000)]
    chat.model.script(Say(calls=[Call() for _ in results]))
    calls = chat.read(chat.ask().reply).parts("call")
    sent = chat.send(chat.wire.results(zip([call.call_id for call in calls], results, strict=True))).sent
    assert chat.model.refused == []
    assert outputs(sent)[1] == "exit status 0"
    assert min(len(outputs(sent)[0]), len(outputs(sent)[2])) > 2000


def test_a_question_that_fills_the_window_is_sent_whole_with_nothing_else(chat):
    preload(chat, [QUESTION] * 5)
    assert chat.say(filler(3900)).sent.texts() == ["Be brief.", f"[q6] {filler(3900)}"]
    assert chat.model.refused == []
