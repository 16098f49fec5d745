"""Automatic cuts by turns: where they fall, and that the request stays valid."""

from itertools import pairwise

import pytest

from tests.support.marks import each_strategy, full_or_append, on_both_databases
from tests.support.replies import Call, Say


def test_nothing_is_cut_by_default(converse, api):
    exchange = converse(api).talk(12)

    assert (exchange.sent.turns, exchange.hidden_turns) == (list(range(1, 13)), 0)


@on_both_databases
@full_or_append
def test_drop_sends_the_recent_turns_and_the_current_one(converse, api, history):
    chat = converse(api, history=history)
    chat.policy(keep_turns=2)

    exchanges = [chat.say() for _ in range(5)]

    assert [e.sent.turns for e in exchanges] == [[1], [1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 5]]
    assert [e.hidden_turns for e in exchanges] == [0, 0, 0, 1, 2]
    assert exchanges[-1].sent.messages == chat.transcript[4:-1]
    assert chat.stored() == chat.transcript


def test_the_current_turn_is_sent_whole_even_when_no_turn_is_kept(converse, api):
    chat = converse(api)
    chat.policy(keep_turns=0)
    chat.say()

    sent = chat.say(calls=1, rounds=3).sent

    assert (sent.turns, len(sent.parts("result"))) == ([2], 3)


@pytest.mark.parametrize(
    ("opening_turns", "expected"),
    [(1, [1, 4, 5, 6]), (2, [1, 2, 4, 5, 6]), (4, [1, 2, 3, 4, 5, 6]), (50, [1, 2, 3, 4, 5, 6])],
)
def test_keep_opening_sends_the_first_turns_too(converse, api, opening_turns, expected):
    chat = converse(api)
    chat.policy(strategy="keep_opening", opening_turns=opening_turns, keep_turns=2)

    exchange = chat.talk(6)

    assert (exchange.sent.turns, exchange.hidden_turns) == (expected, 6 - len(expected))


@each_strategy
def test_a_call_and_its_results_stay_or_go_together_at_every_cut(converse, api, strategy, summarizer):
    chat = converse(api)
    calls_by_turn = {1: 1, 2: 0, 3: 10, 4: 2, 5: 0, 6: 1}
    for count in calls_by_turn.values():
        chat.say(calls=[Call(id=f"call_{index}") for index in range(count)])

    for keep_turns in range(6, -1, -1):
        chat.policy(strategy=strategy, summarizer_model=summarizer.name, keep_turns=keep_turns)
        # The question is asked anew each time. Under `summarize` the first try starts the summary.
        chat.say()
        chat.settle()
        chat.rewind(6)
        sent = chat.say().sent
        chat.settle()
        chat.rewind(6)

        recent = set(range(7 - keep_turns, 8))
        assert recent <= set(sent.turns)
        if strategy == "summarize":
            assert sent.summarized + sent.turns == list(range(1, 8))
        else:
            assert sent.turns == sorted(recent | ({1} if strategy == "keep_opening" else set()))
        calls = sum(calls_by_turn.get(turn, 0) for turn in sent.turns)
        assert len(sent.parts("call")) == len(sent.parts("result")) == calls
    assert chat.model.refused == []


@each_strategy
def test_each_request_carries_its_own_instructions_whole_and_once(converse, api, strategy, summarizer):
    chat = converse(api)
    chat.policy(strategy=strategy, summarizer_model=summarizer.name, keep_turns=5, step_turns=8)
    for turn in range(1, 31):
        texts = ["Be kind." if turn == 30 else "Be brief.", "Use metric units."]
        if api == "messages":
            chat.instructions = [{"type": "text", "text": text} for text in texts]
        else:
            chat.instructions = [
                {"role": "system", "content": texts[0]},
                {"role": "developer", "content": texts[1]},
            ]
        chat.say()
        assert chat.model.last.instructions == texts
        if strategy == "summarize":
            chat.settle()

    sent = chat.model.last
    assert (sent.body["system"] if api == "messages" else sent.messages[:2]) == chat.instructions
    assert sent.turns == ([1, *range(18, 31)] if strategy == "keep_opening" else [*range(25, 31)])
    assert chat.get("/export")["branches"] == []


@pytest.mark.parametrize("strategy", ["drop", "summarize"])
def test_step_turns_lets_most_requests_extend_the_one_before(converse, api, strategy, summarizer):
    chat = converse(api)
    chat.policy(strategy=strategy, summarizer_model=summarizer.name, keep_turns=10, step_turns=10)

    for turn in range(1, 61):
        chat.say()
        if turn % 10 == 0:
            chat.settle()

    requests = chat.model.requests
    assert {len(request.turns) - 1 for request in requests[10:]} == set(range(10, 20))
    assert sum(later.extends(earlier) for earlier, later in pairwise(requests)) >= 0.85 * 59


def test_raising_keep_turns_brings_older_turns_back(converse, api):
    chat = converse(api, history="append")
    chat.policy(keep_turns=1)
    chat.talk(5)

    chat.policy(keep_turns=4)
    assert chat.say().sent.turns == [2, 3, 4, 5, 6]

    chat.policy(keep_turns=None)
    assert chat.say().sent.turns == [1, 2, 3, 4, 5, 6, 7]


def test_without_auto_compact_only_a_manual_cut_hides_turns(converse, api):
    chat = converse(api)
    chat.policy(auto_compact=False, keep_turns=1)
    assert chat.talk(4).sent.turns == [1, 2, 3, 4]

    chat.compact(keep_turns=2)

    assert chat.say().sent.turns == [3, 4, 5]


@full_or_append
def test_exchanges_that_end_on_a_tool_result_are_turns(converse, api, history):
    chat = converse(api, history=history)
    chat.policy(keep_turns=1)
    chat.model.default = Say(calls=[Call("final_result", id="call_0")])
    result = chat.wire.results([("call_0", "Accepted")])

    chat.ask()
    chat.ask(after=result)
    exchange = chat.ask(after=result)

    assert (exchange.sent.turns, exchange.hidden_turns) == ([2, 3], 1)
    assert [row["turn"] for row in chat.messages()] == [1, 1, 1, 2, 2, 2, 3, 3]


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_user_message_with_a_tools_image_starts_no_turn(converse, api):
    chat = converse(api)
    chat.policy(keep_turns=0)
    chat.model.script(Say(calls=[Call("screenshot", id="call_0")]))
    chat.ask()
    picture = chat.wire.user("Image from the tool result:", "data:image/png;base64,iVBORw0KGgo=")

    sent = chat.send([*chat.wire.results([("call_0", "See the image")]), picture]).sent

    assert sent.messages == chat.transcript[:-1]
    assert chat.get()["turns"] == 1


def test_a_greeting_and_consecutive_user_messages_share_a_turn(converse, api, upstream):
    chat = converse(api, model=upstream.model(template=False))
    chat.policy(keep_turns=1)
    chat.ask(after=[{"role": "assistant", "content": "Welcome!"}])
    chat.ask(after=[chat.wire.user("Some background")])

    sent = chat.say().sent

    assert [row["turn"] for row in chat.messages()] == [1, 1, 1, 2, 2, 2, 3, 3]
    assert sent.texts() == ["Some background", "[q2] Question", "Answer [a2]", "[q3] Question"]


def test_a_late_system_message_stays_in_place_and_leaves_with_its_turn(converse, api, upstream):
    chat = converse(api, model=upstream.model(template=False), instructions="Be brief.")
    chat.policy(keep_turns=1)
    chat.say()
    reminder = {"role": "system", "content": "A reminder"}

    second = chat.ask(after=[reminder]).sent
    chat.say()

    assert second.messages[-2] == reminder
    assert chat.say().sent.instructions == ["Be brief."]
