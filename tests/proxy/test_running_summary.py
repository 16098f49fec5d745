"""The `summarize` strategy: a running summary with no gap and no repeat, whatever the summarizer does."""

import pytest

from tests.support.environment import eventually
from tests.support.marks import full_or_append, on_both_databases
from tests.support.replies import Call, Error, Gate, Reset, Say
from tests.support.transcript import filler, summary_of
from tests.support.upstream import json_reply


def await_summary(chat, turns):
    eventually(lambda: chat.context().summarized == turns, f"a summary of turns {turns}")


def await_failure(chat):
    eventually(lambda: (chat.boundary() or {}).get("summary_status") == "failed", "the failure to show")


@on_both_databases
@full_or_append
def test_each_summary_is_the_last_one_plus_the_turns_that_fell_out(converse, api, history, summarizer):
    chat = converse(api, history=history)
    chat.summarize_with(summarizer, keep_turns=2)
    for _ in range(5):
        chat.say(calls=1)
        chat.settle()

    inputs = [(request.summarized, request.turns) for request in summarizer.requests]
    sent = chat.say().sent

    assert inputs == [([], [1]), ([1], [2]), ([1, 2], [3])]
    assert (sent.summarized, sent.turns) == ([1, 2, 3], [4, 5, 6])
    assert summarizer.requests[0].api == api


def test_the_summary_is_user_data_and_never_joins_the_history(converse, api, summarizer):
    chat = converse(api, instructions="Be brief.")
    chat.summarize_with(summarizer, keep_turns=1)
    chat.talk(2)
    chat.settle()
    summary = chat.boundary()["summary"]

    sent = chat.say().sent

    assert sent.instructions == ["Be brief."]
    assert summary in sent.texts("user")[0]
    assert chat.stored() == chat.transcript


def test_the_summarizer_reads_calls_and_results_but_is_offered_no_tools(converse, api, summarizer):
    chat = converse(api, stream=True)
    chat.body = {"tools": [chat.wire.TOOL], "temperature": 2}
    chat.summarize_with(summarizer, keep_turns=0, summary_prompt="Keep every number.")

    chat.say(calls=[Call("find_order", {"order": "A-1742"})], output="Shipped on 3 May")

    request = summarizer.wait()
    for text in ["Keep every number.", "find_order", "A-1742", "Shipped on 3 May", "Answer [a1]"]:
        assert text in request.text
    assert not [name for name in ("tools", "tool_choice", "temperature", "stream") if request.body.get(name)]


def test_without_a_summarizer_turns_are_dropped_and_the_api_says_so(converse, api):
    chat = converse(api)
    chat.policy(strategy="summarize", keep_turns=1)

    sent = chat.talk(4).sent

    assert sent.messages == chat.transcript[4:-1]
    assert chat.boundary()["summary_status"] == "no_summarizer"
    assert chat.get("/context")["action"] == "clear"


@on_both_databases
def test_turns_are_sent_until_their_summary_is_ready_and_it_catches_up_unprompted(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer, keep_turns=1)
    gate = Gate()
    summarizer.script(gate)
    chat.talk(2)
    gate.wait()

    assert chat.talk(3).sent.turns == [1, 2, 3, 4, 5]
    assert len(summarizer.requests) == 1
    assert chat.usage()["state"] == "summarizing"

    gate.release()
    await_summary(chat, [1, 2, 3, 4])
    assert chat.say().sent.turns == [5, 6]


def test_when_turns_come_back_the_summary_gives_way_to_an_older_one(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer, keep_turns=1)
    for _ in range(5):
        chat.say()
        chat.settle()

    chat.policy(keep_turns=3)
    sent = chat.say().sent
    chat.settle()

    assert (sent.summarized, sent.turns) == ([1, 2], [3, 4, 5, 6])
    assert len(summarizer.requests) == 4


def test_changing_to_summarize_covers_the_turns_that_the_policy_had_dropped(converse, summarizer):
    chat = converse()
    chat.policy(keep_turns=1)
    chat.talk(4)

    chat.summarize_with(summarizer)
    chat.say()

    await_summary(chat, [1, 2, 3, 4])


@on_both_databases
def test_the_chat_goes_on_while_the_summarizer_fails_and_a_later_summary_covers_it(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer, keep_turns=1)
    summarizer.default = Error(429, "Trouble: slow down")
    chat.talk(2)
    await_failure(chat)
    assert "429" in chat.boundary()["error"] or "slow down" in chat.boundary()["error"]

    summarizer.default = Error(500, "Trouble: it broke")
    chat.say()
    eventually(lambda: summarizer.last.status == 500, "a retry")
    summarizer.default = hang = Gate()
    chat.say()
    hang.wait()
    chat.say()

    summarizer.default = summary_of
    hang.release()
    await_summary(chat, [1, 2, 3, 4])
    chat.say()

    assert (chat.boundary()["error"], chat.model.last.summarized) == (None, [1, 2, 3, 4])
    for turn, request in enumerate(chat.model.requests, 1):
        assert request.summarized + request.turns == list(range(1, turn + 1))
        assert "Trouble" not in request.text


NOT_SUMMARIES = {
    "reasoning only": Say(reasoning="Rejected: let me think"),
    "inline reasoning only": Say("<think>Rejected: let me think</think>"),
    "reasoning that the template opened": Say("Rejected: let me think</think>\n"),
    "cut off": Say("Rejected: the user asked about", cut_off=True),
    "tool call": Say("Rejected: let me look", [Call()]),
    "white space": Say(" \n\t "),
    "far too long": Say("Rejected: " + filler(4000)),
    "error in a 200": json_reply({"error": {"message": "Rejected"}}),
    "reset": Reset(),
}


@pytest.mark.parametrize("kind", NOT_SUMMARIES)
def test_a_reply_that_is_no_summary_leaves_the_last_good_one(converse, api, summarizer, kind):
    chat = converse(api)
    chat.summarize_with(summarizer, keep_turns=1, summary_tokens=200)
    chat.talk(2)
    await_summary(chat, [1])

    summarizer.default = NOT_SUMMARIES[kind]
    chat.say()
    await_failure(chat)
    sent = chat.say().sent

    assert (sent.summarized, sent.turns) == ([1], [2, 3, 4])
    assert "Rejected" not in sent.text
    assert "[s1-1]" in chat.boundary()["summary"]


def test_a_failed_summary_is_not_retried_on_every_turn_and_a_silent_one_times_out(
    converse, start_server, summarizer
):
    chat = converse(server=start_server(summary_timeout=0.3, summary_retry=600))
    chat.summarize_with(summarizer, keep_turns=1)
    summarizer.default = Gate()
    chat.talk(2)
    await_failure(chat)
    eventually(lambda: summarizer.last.closed_early, "the silent call to be closed")

    sent = chat.talk(6).sent

    assert len(summarizer.requests) == 1
    assert sent.turns == list(range(1, 9))


def test_a_refusal_is_no_summary(converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer)
    chat.talk(2)
    summarizer.script(Say(extra={"content": None, "refusal": "I cannot help with that."}))

    compaction = chat.compact()

    assert (compaction["status"], compaction["summary"]) == ("failed", None)


def test_a_system_message_after_a_summarized_turn_reaches_the_next_summary(converse, upstream, summarizer):
    chat = converse(model=upstream.model(template=False))
    chat.summarize_with(summarizer)
    chat.talk(2)
    chat.compact()

    sent = chat.ask(after=[{"role": "developer", "content": "Answer in French."}]).sent
    chat.compact()

    assert sent.summarized == [1, 2]
    assert "Answer in French." in summarizer.last.text


def test_resetting_a_field_of_the_conversations_policy_starts_the_summary_that_is_due(converse, summarizer):
    chat = converse()
    chat.say()
    chat.rest("PATCH", "/policy", {"keep_turns": None})
    chat.summarize_with(summarizer, keep_turns=1)
    chat.talk(2)

    chat.rest("DELETE", "/policy/keep_turns")

    await_summary(chat, [1, 2])
