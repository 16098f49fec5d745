"""Manual cuts: Compact now and Clear context."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.checks import failure, ok
from tests.support.conversation import read_all
from tests.support.environment import eventually
from tests.support.marks import full_or_append, on_both_databases
from tests.support.replies import Call, Error, Gate, Say


def outline(compaction):
    return tuple(compaction[name] for name in ("action", "status", "hidden_turns", "undoable"))


@on_both_databases
@full_or_append
def test_with_no_body_it_clears_every_turn_and_keeps_the_history(converse, api, history):
    chat = converse(api, history=history, instructions="Be brief.")
    chat.talk(3)

    compaction = ok(chat.rest("POST", "/compact"), 200)
    exchange = chat.say()

    assert outline(compaction) == ("clear", "done", 3, True)
    assert compaction["summary"] is None
    assert (exchange.sent.texts(), exchange.hidden_turns) == (["Be brief.", "[q4] Question"], 3)
    assert chat.say().sent.turns == [4, 5]
    assert chat.stored() == chat.transcript


@on_both_databases
def test_under_summarize_it_writes_a_summary(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer)
    chat.talk(5)
    assert chat.get("/context")["action"] == "compact"

    compaction = ok(chat.rest("POST", "/compact", {"keep_turns": 2, "wait": True}), 200)
    sent = chat.say().sent

    assert outline(compaction) == ("compact", "done", 3, True)
    assert "[s1-3]" in compaction["summary"]
    assert (sent.summarized, sent.turns) == ([1, 2, 3], [4, 5, 6])


def test_under_keep_opening_the_opening_stays(converse, api):
    chat = converse(api)
    chat.policy(strategy="keep_opening")
    chat.talk(4)

    assert outline(chat.compact(keep_turns=1)) == ("clear", "done", 2, True)
    assert chat.say().sent.turns == [1, 4, 5]


@on_both_databases
def test_turns_finished_while_the_summary_is_written_are_stored_and_sent_once(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer)
    chat.talk(3)
    summarizer.script(gate := Gate())

    compaction = ok(chat.rest("POST", "/compact"), 202)
    gate.wait()
    assert (compaction["status"], compaction["undoable"]) == ("summarizing", True)
    assert chat.talk(2).sent.turns == [1, 2, 3, 4, 5]
    gate.release()
    chat.settle()

    sent = chat.say().sent
    assert (sent.summarized, sent.turns) == ([1, 2, 3], [4, 5, 6])
    assert chat.stored() == chat.transcript
    assert outline(chat.get("/compactions")["data"][0]) == ("compact", "done", 3, True)


def test_focus_shapes_that_one_summary_only(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer)
    chat.talk(2)
    assert chat.compact(focus="the refund amount")["focus"] == "the refund amount"
    chat.say()
    chat.compact()

    first, second = summarizer.requests

    assert "the refund amount" in first.text
    assert "the refund amount" not in second.text
    assert (second.summarized, second.turns) == ([1, 2], [3])
    assert chat.context().summarized == [1, 2, 3]


def test_focus_is_refused_where_no_summary_is_written(converse):
    chat = converse()
    chat.talk(2)

    assert failure(chat.rest("POST", "/compact", {"focus": "names"}), 422)["param"] == "focus"
    assert chat.boundary() is None


@pytest.mark.parametrize(("strategy", "action"), [("drop", "clear"), ("summarize", "compact")])
def test_a_dry_run_tells_what_would_go_and_changes_nothing(converse, summarizer, strategy, action):
    chat = converse()
    chat.policy(strategy=strategy, summarizer_model=summarizer.name)
    chat.talk(5)
    before = chat.get("/export"), chat.usage()

    preview = ok(chat.rest("POST", "/compact", {"keep_turns": 2, "dry_run": True}), 200)

    assert (preview["id"], preview["action"], preview["hidden_turns"]) == (None, action, 3)
    assert (chat.get("/export"), chat.usage()) == before
    assert summarizer.requests == []
    assert chat.compact(keep_turns=2)["hidden_turns"] == 3


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_cut_that_would_hide_nothing_more_is_refused(converse, dry_run):
    chat = converse()
    chat.talk(4)

    def assert_refused(keep_turns):
        response = chat.rest("POST", "/compact", {"keep_turns": keep_turns, "dry_run": dry_run})
        failure(response, 409, "nothing_to_compact")

    assert_refused(4)
    chat.policy(keep_turns=2)
    assert_refused(2)
    assert chat.compact(keep_turns=1)["newly_hidden_turns"] == 1
    assert_refused(1)


def test_an_open_tool_loop_is_never_hidden(converse, api):
    chat = converse(api, history="append")
    chat.talk(2)
    chat.model.script(Say(calls=[Call(id="call_0")]))
    chat.ask()

    assert chat.compact()["hidden_turns"] == 2
    assert chat.send(chat.wire.results([("call_0", "Sunny")])).sent.turns == [3]


@on_both_databases
def test_a_failed_compaction_hides_nothing_and_says_why(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer)
    chat.talk(3)
    summarizer.default = Error(401, "Incorrect API key")

    compaction = ok(chat.rest("POST", "/compact", {"wait": True}), 200)

    assert outline(compaction) == ("compact", "failed", 0, False)
    assert "Incorrect API key" in compaction["error"]
    assert chat.usage()["state"] == "measured"
    assert chat.say().sent.turns == [1, 2, 3, 4]
    failure(chat.rest("POST", "/undo"), 409, "nothing_to_undo")

    summarizer.default = "A summary at last."
    assert outline(chat.compact()) == ("compact", "done", 4, True)


def test_a_second_compaction_waits_for_the_first(converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer)
    chat.talk(4)
    summarizer.script(gate := Gate())
    chat.compact(keep_turns=2, wait=False)
    gate.wait()

    failure(chat.rest("POST", "/compact"), 409, "summary_in_progress")
    with ThreadPoolExecutor() as pool:
        second = pool.submit(chat.compact)
        gate.release()

    assert outline(second.result()) == ("compact", "done", 4, True)
    assert [(request.summarized, request.turns) for request in summarizer.requests] == [
        ([], [1, 2]),
        ([1, 2], [3, 4]),
    ]


@on_both_databases
def test_simultaneous_compactions_make_one_cut(converse):
    chat = converse()
    chat.talk(3)

    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(pool.map(lambda _: chat.rest("POST", "/compact").status_code, range(6)))

    assert statuses == [200, 409, 409, 409, 409, 409]
    assert len(chat.get("/compactions")["data"]) == 1


def test_cleared_turns_are_never_summarized_later(converse, api, summarizer):
    chat = converse(api)
    chat.talk(2)
    chat.compact()

    chat.summarize_with(summarizer, keep_turns=1)
    chat.talk(3)

    eventually(lambda: chat.context().turns == [5], "the running summary")
    assert chat.context().summarized == [3, 4]
    assert not any({1, 2} & set(request.turns) for request in summarizer.requests)


@pytest.mark.parametrize(
    ("made_with", "changed_to", "expected"),
    [
        ("summarize", "drop", ([1, 2, 3], [4])),
        ("keep_opening", "drop", ([], [1, 4])),
        ("drop", "keep_opening", ([], [4])),
    ],
)
def test_a_cut_keeps_the_strategy_that_it_was_made_with(
    converse, summarizer, made_with, changed_to, expected
):
    chat = converse()
    chat.policy(strategy=made_with, summarizer_model=summarizer.name)
    chat.talk(3)
    chat.compact()

    chat.policy(strategy=changed_to)

    assert chat.boundary()["strategy"] == made_with
    sent = chat.say().sent
    assert (sent.summarized, sent.turns) == expected


@on_both_databases
def test_compactions_are_listed_newest_first(converse):
    chat = converse()
    chat.talk(4)
    ids = [chat.compact(keep_turns=keep)["id"] for keep in (3, 2, 1)]
    chat.undo()

    listed = read_all(chat.get, "/compactions", limit=2)

    assert [(row["id"], row["status"], row["undoable"]) for row in listed] == [
        (ids[2], "undone", False),
        (ids[1], "done", True),
        (ids[0], "done", False),
    ]


def test_turns_that_a_failing_summarizer_leaves_in_the_context_can_be_compacted(converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer, keep_turns=0)
    summarizer.default = Error(401)
    chat.talk(3)
    chat.settle()
    summarizer.default = "A summary at last."

    compaction = chat.compact()

    assert (compaction["status"], compaction["newly_hidden_turns"]) == ("done", 3)


def test_a_cut_whose_summary_is_cancelled_from_another_branch_does_not_stay_pending(converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer)
    chat.talk(2)
    chat.compact()
    chat.talk(2)
    summarizer.script(gate := Gate())
    chat.compact(wait=False)
    gate.wait()

    chat.rewind(3)
    chat.say("Edited")
    chat.undo()

    assert [row["status"] for row in chat.get("/compactions")["data"]] == ["failed", "undone"]
