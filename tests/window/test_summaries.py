"""Summaries under a token budget: written ahead of the cut, waited for only so long, and in parts."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.checks import ok
from tests.support.environment import eventually
from tests.support.replies import Gate
from tests.support.transcript import filler
from tests.window.histories import QUESTION, WINDOW, preload, through


@pytest.fixture
def open_chat(converse, upstream, summarizer):
    def open_chat(api="chat", **options):
        chat = converse(api, model=upstream.model(window=WINDOW), **options)
        chat.summarize_with(summarizer, context_window=WINDOW)
        return chat

    return open_chat


def test_the_summary_is_written_before_the_cut_needs_it(open_chat, api, summarizer):
    chat = open_chat(api)
    for _ in range(30):
        written = len(summarizer.requests)
        last = chat.say(QUESTION)
        chat.settle()
        assert last.sent.summarized + last.sent.turns == through(chat.turn)
        # Without a summary at hand, the turns past the mark would still be sent.
        assert last.sent.tokens <= 0.82 * (WINDOW - last.sent.body.get("max_tokens", 1000))
        assert written or not last.hidden_turns
    assert last.hidden_turns > 10
    assert len(summarizer.requests) <= 6


def test_a_request_that_cannot_fit_waits_for_its_summary(open_chat, start_server, summarizer):
    gate = Gate()
    summarizer.script(gate)
    chat = open_chat(server=start_server(summary_wait=60))
    chat.say()
    preload(chat, [QUESTION] * 29)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(chat.say)
        gate.wait()
        assert len(chat.model.requests) == 1
        gate.release()
        sent = waiting.result().sent
    assert sent.summarized
    assert sent.summarized + sent.turns == through(31)


def test_the_wait_is_bounded_and_a_later_summary_covers_the_turns_that_went_without(open_chat, summarizer):
    gate = Gate()
    summarizer.script(gate)
    chat = open_chat()
    last = chat.talk(20, QUESTION)
    assert chat.model.refused == []
    assert last.sent.summarized == []
    assert last.hidden_turns > 0
    boundary = chat.boundary()
    assert (boundary["summary"], boundary["summary_status"]) == (None, "summarizing")

    gate.release()
    eventually(lambda: chat.boundary()["summary_status"] == "done", "the summary to catch up")
    sent = chat.say().sent
    assert sent.summarized + sent.turns == through(21)


def test_a_summary_aims_lower_where_the_window_is_small(open_chat, summarizer):
    def as_long_as_asked(request):
        return filler(min(request.body.get("max_tokens") or 1024, 300))

    summarizer.default = as_long_as_asked
    chat = open_chat()
    chat.model.window = 2000
    chat.policy(context_window=2000)
    for _ in range(25):
        last = chat.say(filler(100))
        chat.settle()
    assert chat.boundary()["summary_status"] == "done"
    assert len(last.sent.turns) > 1
    assert chat.model.refused == []
    assert len(summarizer.requests) <= 8


@pytest.mark.parametrize("listing", [{"max_model_len": 8000}, {}], ids=["listed", "unlisted"])
def test_a_history_far_larger_than_the_summarizers_window_goes_in_parts(converse, upstream, listing):
    summarizer = upstream.summarizer(window=8000, counts_reply=True, listing=listing)
    chat = converse()
    chat.summarize_with(summarizer)
    facts = [f"fact{number:05}" for number in range(5000)]
    lines = [f"{fact} {filler(16)}." for fact in facts]
    pages = ["\n".join(lines[start : start + 100]) for start in range(1000, 5000, 100)]
    preload(chat, [*pages[:20], "\n".join(lines[:1000]), *pages[20:]])
    ok(chat.rest("PUT", body={"messages": chat.transcript}), 201)

    chat.compact(wait=False)
    chat.settle()
    assert chat.boundary()["summary_status"] == "done"
    assert chat.context().summarized == through(41)
    read = "\n".join(request.text for request in summarizer.requests if not request.error)
    assert set(re.findall(r"fact\d{5}", read)) == set(facts)
    assert len(summarizer.refused) <= (0 if listing else 3)


def test_instructions_that_nearly_fill_the_window_do_not_cost_a_summary_a_turn(open_chat, api, summarizer):
    chat = open_chat(api, instructions=filler(1900), body={"max_tokens": 1000})
    chat.body["tools"] = [chat.wire.TOOL | {"description": filler(700)}]
    for _ in range(20):
        last = chat.say(filler(40))
        chat.settle()
        assert last.sent.summarized + last.sent.turns == through(chat.turn)
    assert chat.model.refused == []
    assert len(summarizer.requests) <= 4

    chat.instructions = filler(WINDOW)
    error = ok(chat.post(), 400)["error"]
    assert error["message"] == chat.model.refused[-1]
    assert len(chat.model.refused) <= 2
    assert len(summarizer.requests) <= 5
