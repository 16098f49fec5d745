"""The summary in force can be corrected, and later summaries build on the correction."""

import pytest

from tests.support.checks import failure, ok
from tests.support.environment import eventually
from tests.support.marks import on_both_databases
from tests.support.replies import Gate

CORRECTION = "The deadline is 9 May, not 5 September. [s1-3]"


@pytest.fixture
def summarized(converse, summarizer):
    """Open a chat of four turns, the first three of them in a summary."""

    def open_chat(api="chat"):
        chat = converse(api)
        chat.summarize_with(summarizer)
        chat.talk(4)
        chat.compact(keep_turns=1)
        return chat

    return open_chat


def correct(chat, text=CORRECTION):
    return chat.rest("PATCH", "/summary", {"text": text})


@on_both_databases
def test_a_correction_replaces_the_summary_and_calls_no_model(summarized, summarizer, api):
    chat = summarized(api)
    boundary = ok(correct(chat))
    assert boundary == chat.boundary()
    assert (boundary["summary"], boundary["summary_status"]) == (CORRECTION, "done")
    assert chat.get("/export")["summary"] == CORRECTION
    sent = chat.say().sent
    assert CORRECTION in sent.texts("user")[0]
    assert "Notes on the chat" not in sent.text
    assert (sent.summarized, sent.turns) == ([1, 2, 3], [4, 5])
    assert len(summarizer.requests) == 1


@on_both_databases
def test_the_next_summary_builds_on_the_correction(summarized, summarizer):
    chat = summarized()
    ok(correct(chat))
    chat.say()
    chat.compact()
    assert CORRECTION in summarizer.last.text
    assert "Notes on the chat" not in summarizer.last.text
    assert chat.context().summarized == [1, 2, 3, 4, 5]


def test_an_automatic_summary_can_be_corrected_too(converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer, keep_turns=1)
    chat.talk(4)
    eventually(lambda: chat.context().summarized == [1, 2, 3], "the summary")
    ok(correct(chat))
    assert CORRECTION in chat.say().sent.text
    chat.settle()
    assert CORRECTION in summarizer.last.text


@on_both_databases
def test_a_summary_under_way_does_not_overwrite_a_correction(summarized, summarizer):
    chat, gate = summarized(), Gate()
    summarizer.script(gate)
    summarizer.default = lambda request: f"[s1-4] {'Corrected' if CORRECTION in request.text else 'Stale'}"
    chat.policy(keep_turns=1)
    chat.say()
    gate.wait()
    ok(correct(chat))
    gate.release()
    eventually(lambda: chat.context().summarized == [1, 2, 3, 4], "the next summary")
    assert chat.boundary()["summary"] == "[s1-4] Corrected"


def test_an_undo_drops_the_correction_with_its_summary(summarized):
    chat = summarized()
    ok(correct(chat))
    chat.undo()
    assert chat.say().sent.messages == chat.transcript[:-1]
    failure(correct(chat), 409, "no_summary")


def test_a_correction_does_not_reach_a_branch_that_left_before_it(summarized):
    chat = summarized()
    ok(correct(chat))
    chat.rewind(1)
    assert "9 May" not in chat.talk(4, "Edited").sent.text


def test_a_cleared_context_has_no_summary_to_correct(converse):
    chat = converse()
    chat.talk(2)
    chat.compact()
    failure(correct(chat), 409, "no_summary")


@pytest.mark.parametrize("text", ["", " \n", None, 7])
def test_a_correction_needs_text(summarized, text):
    chat = summarized()
    before = chat.boundary()
    assert failure(correct(chat, text), 422)["param"] == "text"
    assert chat.boundary() == before
