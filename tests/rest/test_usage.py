"""Usage is what the upstream reported, never a guess."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.checks import ok
from tests.support.conversation import read_all
from tests.support.marks import on_both_databases, streamed_or_not
from tests.support.replies import Gate, Say, Tokens
from tests.support.sse import read_events


def gauge(chat):
    usage = chat.usage()
    return usage["state"], usage["used_tokens"], usage["percent"], usage["level"]


def reporting(prompt):
    return Say("Hello", usage=Tokens(prompt - 10, 10))


@pytest.fixture
def chat(converse, api):
    chat = converse(api)
    chat.policy(context_window=10_000, auto_compact=False)
    return chat


@on_both_databases
@streamed_or_not
def test_usage_is_the_last_replys_prompt_plus_completion(chat, stream):
    chat.stream = stream
    chat.say()
    chat.say(reply=Say("Hello", usage=Tokens(2400, 100, cached=2000)))

    usage = chat.usage()

    assert gauge(chat) == ("measured", 2500, 25, "ok")
    assert (usage["prompt_tokens"], usage["completion_tokens"], usage["cached_tokens"]) == (2400, 100, 2000)
    assert (usage["context_window"], usage["context_window_source"]) == (10_000, "policy")


def test_the_level_turns_at_70_and_90_percent(chat):
    levels = {6_900: "ok", 7_000: "warning", 8_900: "warning", 9_000: "critical", 12_000: "critical"}
    for used, level in levels.items():
        chat.say(reply=reporting(used))
        assert gauge(chat) == ("measured", used, used / 100, level)


def test_with_no_known_window_there_is_no_percent(converse):
    chat = converse()
    chat.say(reply=reporting(500))

    assert gauge(chat) == ("measured", 500, None, None)
    assert chat.usage()["context_window"] is None


def test_an_imported_conversation_is_unmeasured(chat):
    ok(chat.rest("PUT", body={"api": chat.api, "messages": [chat.question()]}))

    assert gauge(chat) == ("unmeasured", None, None, None)


@streamed_or_not
def test_a_reply_with_no_usage_is_unmeasured_and_never_zero_or_stale(chat, stream):
    chat.stream = stream
    chat.say()
    chat.model.usage = "never"

    chat.say()

    assert gauge(chat) == ("unmeasured", None, None, None)


@pytest.mark.parametrize("options", [None, {"include_usage": False}, {"include_usage": True}])
def test_a_stream_is_measured_but_only_a_client_that_asked_gets_the_usage_chunk(converse, options):
    chat = converse(stream=True, body={"stream_options": options} if options else {})

    exchange = chat.say()

    extra = [event for event in read_events(exchange.response.content) if not event["choices"]]
    assert len(extra) == (options == {"include_usage": True})
    assert chat.usage()["prompt_tokens"] == exchange.sent.tokens


def test_an_upstream_that_rejects_the_usage_option_still_answers(converse, upstream):
    chat = converse(stream=True, model=upstream.model(usage="rejected"))

    chat.talk(3)

    assert len(chat.model.refused) == 1
    assert chat.usage()["state"] == "unmeasured"
    assert len(chat.messages()) == 6


@on_both_databases
def test_a_manual_cut_blanks_the_figure_until_the_next_reply(chat, summarizer):
    chat.summarize_with(summarizer)
    chat.talk(2, reply=reporting(8000))
    summarizer.script(gate := Gate())

    chat.compact(wait=False)
    assert gauge(chat) == ("summarizing", None, None, None)
    gate.release()
    chat.settle()
    assert gauge(chat) == ("compacted", None, None, None)

    chat.say(reply=reporting(300))
    assert gauge(chat) == ("measured", 300, 3, "ok")


def test_a_reply_to_a_request_made_before_the_cut_does_not_measure_it(chat):
    chat.talk(2)
    gate = Gate(reporting(8000))
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(chat.say, reply=gate)
        gate.wait()
        chat.compact()
        gate.release()
        turn.result()

    assert gauge(chat) == ("compacted", None, None, None)
    assert chat.say().sent.turns == [3, 4]


def test_a_reply_that_came_before_the_summary_was_ready_does_not_measure_the_cut(chat, summarizer):
    chat.summarize_with(summarizer)
    chat.talk(2)
    summarizer.script(gate := Gate())
    chat.compact(wait=False)
    chat.say(reply=reporting(8000))

    gate.release()
    chat.settle()

    assert gauge(chat) == ("compacted", None, None, None)


def test_an_undo_straight_after_the_cut_brings_the_figure_back(chat):
    chat.talk(2, reply=reporting(8000))
    chat.compact()

    chat.undo()

    assert gauge(chat) == ("measured", 8000, 80, "warning")


def test_an_undo_never_shows_a_figure_measured_for_the_smaller_context(chat):
    chat.talk(2, reply=reporting(8000))
    chat.compact()
    chat.say(reply=reporting(300))

    chat.undo()

    assert chat.usage()["used_tokens"] in (None, 8000)
    assert chat.usage()["prompt_tokens"] in (None, 7990)


@on_both_databases
def test_exchanges_list_each_measured_reply_with_its_cut(converse):
    chat = converse()
    chat.say(reply=reporting(100))
    chat.say(reply=reporting(200))
    cut = chat.compact()["id"]
    chat.say(reply=reporting(50))

    rows = read_all(chat.get, "/exchanges", order="asc", limit=2)

    assert [
        (row["turn"], row["prompt_tokens"], row["hidden_turns"], row["compaction_id"]) for row in rows
    ] == [
        (1, 90, 0, None),
        (2, 190, 0, None),
        (3, 40, 2, cut),
    ]
    assert chat.get("/exchanges", order="desc")["data"] == rows[::-1]
