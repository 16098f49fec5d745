"""Processes that share one database behave as one service."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from tests.operation.rows import execute
from tests.support.checks import failure, ok
from tests.support.environment import eventually
from tests.support.marks import full_or_append, on_both_databases
from tests.support.replies import Gate
from tests.window.histories import QUESTION, WINDOW, preload


@on_both_databases
def test_replicas_that_start_together_on_an_empty_database_all_serve(start_server, new_database, converse):
    url = new_database()
    servers = [start_server(wait=False, database_url=url) for _ in range(3)]
    chat = converse(server=servers[0], history="append")

    for server in servers:
        chat.server = server.wait_ready()
        sent = chat.say().sent

    assert sent.turns == [1, 2, 3]


@pytest.mark.parametrize("options", [{"id": None}, {"history": "full"}, {"history": "append"}], ids=str)
def test_a_conversation_moves_between_replicas_and_each_turn_is_summarized_once(
    replicas, converse, summarizer, options
):
    chat = converse(server=replicas[0], **options)
    chat.summarize_with(summarizer, keep_turns=1)

    for turn in range(1, 7):
        chat.server = replicas[turn % 2]
        sent = chat.say().sent
        assert sent.summarized + sent.turns == list(range(1, turn + 1))

    eventually(lambda: chat.context().summarized == [1, 2, 3, 4, 5], "the summary to catch up")
    assert [turn for request in summarizer.requests for turn in request.turns] == [1, 2, 3, 4, 5]
    assert len(ok(chat.server.http.get(f"{chat.workspace_path}/conversations"))["data"]) == 1


def test_while_one_replica_writes_a_summary_the_other_starts_none(replicas, converse, summarizer):
    chat = converse(server=replicas[0])
    chat.summarize_with(summarizer, keep_turns=1)
    summarizer.script(gate := Gate())
    chat.talk(2)
    gate.wait()

    chat.server = replicas[1]
    chat.talk(2)
    failure(chat.rest("POST", "/compact"), 409, "summary_in_progress")
    assert len(summarizer.requests) == 1

    gate.release()
    eventually(lambda: chat.context().summarized == [1, 2, 3], "the summary to catch up")


@pytest.mark.parametrize(("method", "route"), [("POST", "/undo"), ("DELETE", "")])
def test_a_summary_is_cancelled_from_another_replica(replicas, converse, summarizer, method, route):
    chat = converse(server=replicas[0])
    chat.summarize_with(summarizer)
    chat.talk(2)
    summarizer.script(gate := Gate())
    chat.compact(wait=False)
    held = gate.wait()

    chat.server = replicas[1]
    ok(chat.rest(method, route))

    eventually(lambda: held.closed_early, "the summarizer's call to be closed")
    chat.server = replicas[0]
    sent = chat.say().sent
    assert (sent.summarized, sent.turns) == ([], [1, 2, 3])


@on_both_databases
def test_the_summaries_of_a_killed_replica_are_taken_over_unprompted(
    start_server, new_database, converse, summarizer
):
    url = new_database()
    writer = start_server(database_url=url, summary_lease=1)
    automatic, manual = (converse(server=writer, id=id) for id in ["automatic", "manual"])
    automatic.summarize_with(summarizer, keep_turns=2)
    summarizer.script(gate := Gate(), gate)
    automatic.talk(3)
    manual.talk(2)
    manual.compact(wait=False, focus="The budget")
    gate.wait(2)
    automatic.server = manual.server = start_server(database_url=url, summary_lease=1)

    writer.kill()

    summarizer.wait(4)
    eventually(lambda: automatic.context().summarized == [1], "the automatic summary")
    eventually(lambda: manual.get("/compactions")["data"][0]["status"] == "done", "the manual summary")
    assert manual.context().summarized == [1, 2]
    assert sum("The budget" in request.text for request in summarizer.requests[2:]) == 1


@pytest.mark.parametrize("layer", ["", "/agents/default", "/conversations/chat"])
def test_a_policy_change_reaches_the_other_replica_by_its_next_request(replicas, converse, layer):
    chat = converse(server=replicas[0])
    chat.talk(3)
    path = f"{chat.workspace_path}{layer}/policy"

    ok(replicas[1].http.patch(path, json={"keep_turns": 1}))
    assert chat.say().sent.turns == [3, 4]

    ok(replicas[1].http.delete(f"{path}/keep_turns"))
    assert chat.say().sent.turns == [1, 2, 3, 4, 5]


@full_or_append
def test_a_cut_an_undo_and_a_deletion_reach_the_other_replica_at_once(replicas, converse, history):
    chat = converse(server=replicas[0], history=history)
    operator = converse(server=replicas[1])
    chat.talk(2)

    operator.compact()
    assert chat.say().sent.turns == [3]
    operator.undo()
    assert chat.say().sent.turns == [1, 2, 3, 4]
    ok(operator.rest("DELETE"), 204)
    assert chat.say().sent.turns == ([5] if history == "append" else [1, 2, 3, 4, 5])
    assert operator.read(operator.stored()).turns == chat.model.last.turns


@pytest.mark.parametrize("database", ["postgres"])
def test_an_edit_that_lands_while_a_request_asks_for_a_summary_fails_neither(converse, server, summarizer):
    edit, append = converse(), converse(history="append")
    preload(edit, [QUESTION] * 30)
    ok(edit.rest("PUT", body={"messages": edit.transcript}))
    edit.summarize_with(summarizer, context_window=WINDOW)
    del edit.transcript[2:]
    waiting = text("SELECT count(*) FROM pg_locks WHERE NOT granted")

    def start_both_behind_a_lock(connection):
        connection.execute(text("SELECT 1 FROM messages WHERE position = 59 FOR UPDATE"))
        calls = [pool.submit(edit.post)]
        eventually(lambda: connection.scalar(waiting) == 1, "the edit's write")
        calls.append(pool.submit(append.post))
        eventually(lambda: connection.scalar(waiting) == 2, "the append's write")
        return calls

    with ThreadPoolExecutor() as pool:
        calls = execute(server, start_both_behind_a_lock)

    assert [call.result().status_code for call in calls] == [200, 200]
