"""Undo restores exactly what a manual cut took, for as long as that is anything."""

from tests.support.checks import failure, ok
from tests.support.environment import eventually
from tests.support.marks import each_strategy, on_both_databases
from tests.support.replies import Gate


def assert_nothing_to_undo(chat, **body):
    failure(chat.rest("POST", "/undo", body), 409, "nothing_to_undo")


@on_both_databases
@each_strategy
def test_after_an_undo_the_request_is_that_of_a_chat_never_compacted(converse, api, strategy, summarizer):
    compacted, untouched = converse(api, id="compacted"), converse(api, id="untouched")
    compacted.policy(strategy=strategy, summarizer_model=summarizer.name)
    compacted.talk(8)
    compaction = compacted.compact()
    assert 8 not in compacted.say().sent.turns

    undone = ok(compacted.rest("POST", "/undo"), 200)

    assert (undone["id"], undone["status"], undone["undoable"]) == (compaction["id"], "undone", False)
    assert compacted.boundary() is None
    assert compacted.say().sent.entries == untouched.talk(10).sent.entries
    assert_nothing_to_undo(compacted)


def test_undo_returns_to_the_running_summary_that_stood_before(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer, keep_turns=2)
    chat.talk(4)
    eventually(lambda: chat.context().summarized == [1, 2], "the running summary")
    before = chat.get("/context")
    chat.compact()

    chat.undo()

    assert chat.get("/context") == before


def test_nothing_of_an_undone_summary_survives_in_later_ones(converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer)
    chat.talk(2)
    summarizer.script("Regretted [s1-2]")
    chat.compact()
    chat.undo()

    chat.say()
    chat.compact()

    assert (summarizer.last.summarized, summarizer.last.turns) == ([], [1, 2, 3])
    assert "Regretted" not in chat.context().text


@on_both_databases
def test_cuts_are_undone_newest_first(converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer)
    chat.talk(4)
    older, newer = chat.compact(keep_turns=2), chat.compact(keep_turns=1)

    assert_nothing_to_undo(chat, compaction_id=older["id"])
    assert chat.undo(compaction_id=newer["id"])["id"] == newer["id"]
    assert (chat.context().summarized, chat.context().turns) == ([1, 2], [3, 4])
    assert chat.boundary()["compaction_id"] == older["id"]

    assert_nothing_to_undo(chat, compaction_id=newer["id"])
    assert chat.undo()["id"] == older["id"]
    assert (chat.context().summarized, chat.context().turns) == ([], [1, 2, 3, 4])


def test_one_conversation_cannot_undo_anothers_cut(converse):
    mine, theirs = converse(id="mine"), converse(id="theirs")
    mine.talk(2)
    theirs.talk(2)
    mine.compact()
    their_cut = theirs.compact()

    assert mine.rest("POST", "/undo", {"compaction_id": their_cut["id"]}).status_code in (404, 409)
    assert mine.context().turns == theirs.context().turns == []


def test_an_automatic_cut_has_no_undo(converse):
    chat = converse()
    chat.policy(keep_turns=1)
    chat.talk(3)

    assert_nothing_to_undo(chat)
    assert chat.get("/compactions")["data"] == []


def test_undo_lapses_once_the_automatic_window_has_passed_the_cut(converse, api):
    chat = converse(api)
    chat.policy(keep_turns=3)
    chat.talk(3)
    compaction = chat.compact(keep_turns=1)

    chat.say()
    assert (chat.boundary()["reason"], chat.boundary()["compaction_id"]) == ("manual", compaction["id"])

    chat.say()
    assert chat.boundary()["compaction_id"] is None
    assert chat.get("/compactions")["data"][0]["undoable"] is False
    assert_nothing_to_undo(chat)

    chat.say()
    assert (chat.boundary()["reason"], chat.context().turns) == ("turns", [4, 5, 6])

    chat.policy(keep_turns=None)
    assert chat.context().turns == [3, 4, 5, 6]
    assert chat.undo()["id"] == compaction["id"]


def hold_a_compaction(chat, summarizer):
    chat.summarize_with(summarizer)
    chat.talk(3)
    summarizer.script(gate := Gate("Too late [s1-3]"))
    chat.compact(wait=False)
    return gate, gate.wait()


@on_both_databases
def test_undo_cancels_a_summary_that_is_being_written(converse, api, summarizer):
    chat = converse(api)
    gate, call = hold_a_compaction(chat, summarizer)
    chat.talk(2)

    assert chat.undo()["status"] == "undone"

    eventually(lambda: call.closed_early, "the summarizer's call to be closed")
    gate.release()
    assert chat.say().sent.messages == chat.transcript[:-1]
    assert chat.boundary() is None
    assert chat.usage()["state"] == "measured"
    assert "[s1-6]" in chat.compact()["summary"]


@on_both_databases
def test_a_late_summary_does_not_revive_a_deleted_conversation(converse, api, summarizer):
    chat = converse(api)
    gate, call = hold_a_compaction(chat, summarizer)

    ok(chat.rest("DELETE"), 204)
    gate.release()
    eventually(lambda: call.closed_early or call.status, "the summarizer's call to end")

    failure(chat.rest("GET"), 404)
    sent = chat.say().sent
    assert (sent.summarized, sent.turns) == ([], [1, 2, 3, 4])
    assert chat.get("/compactions")["data"] == []
