"""Responses requests that point at earlier ones, in place of resending them."""

import pytest

from tests.support.checks import failure, ok
from tests.support.environment import unique
from tests.support.marks import on_both_databases, streamed_or_not
from tests.support.replies import Call, Raw, Reset, Say
from tests.support.sse import event, read_events


def follow(chat, previous, messages=None):
    """Send only new items after the response `previous`, and give the new response's id."""
    chat.transcript, chat.body["previous_response_id"] = [], previous
    response = (chat.send(messages) if messages else chat.ask()).response
    assert response.headers.get("x-context-managed") != "false"
    return (read_events(response.content)[-1]["response"] if chat.stream else response.json())["id"]


def chain(chat, turns):
    ids = [None]
    for _ in range(turns):
        ids.append(follow(chat, ids[-1]))
    return ids[1:]


def reference(item):
    return {"type": "item_reference", "id": item["id"]}


def assert_unmanaged(chat, messages):
    response = chat.post(messages)
    assert (response.status_code, response.headers["x-context-managed"]) == (200, "false")
    assert chat.model.last.body == {"model": chat.model.name, "input": chat.transcript + messages} | chat.body


@on_both_databases
@streamed_or_not
@pytest.mark.parametrize("id", ["chat", None])
def test_a_previous_response_is_expanded_from_the_history_and_cut(converse, stream, id):
    chat = converse("responses", stream=stream, id=id)
    chat.policy(keep_turns=2)
    chain(chat, 5)
    assert chat.model.last.turns == [3, 4, 5]
    assert chat.model.last.texts("assistant") == ["Answer [a3]", "Answer [a4]"]
    assert not chat.model.last.body.get("previous_response_id")
    assert chat.get()["turns"] == 5


def test_a_tool_loop_runs_on_previous_responses(converse):
    chat = converse("responses", id=None)
    chat.model.script(Say(calls=[Call(id="a"), Call(id="b")], reasoning="Look it up"))
    follow(chat, follow(chat, None), chat.wire.results([("a", "Sunny"), ("b", "Cold")]))
    kinds = [part.kind for part in chat.model.last.parts()]
    assert kinds == ["text", "reasoning", "call", "call", "result", "result"]
    assert chat.get()["turns"] == 1


def test_a_chain_can_be_compacted_and_undone(converse, summarizer):
    chat = converse("responses", id=None)
    chat.summarize_with(summarizer)
    previous = chain(chat, 3)[-1]
    chat.compact()
    previous = follow(chat, previous)
    assert (chat.model.last.summarized, chat.model.last.turns) == ([1, 2, 3], [4])
    chat.undo()
    follow(chat, previous)
    assert (chat.model.last.summarized, chat.model.last.turns) == ([], [1, 2, 3, 4, 5])


@pytest.mark.parametrize("id", ["chat", None])
def test_an_older_response_is_continued_without_what_came_after_it(converse, id):
    chat = converse("responses", id=id)
    ids = chain(chat, 3)
    follow(chat, ids[0])
    assert chat.model.last.turns == [1, 4]
    follow(chat, ids[2])
    assert chat.model.last.turns == [1, 2, 3, 5]


def test_top_level_instructions_are_not_inherited_along_a_chain(converse):
    chat = converse("responses", id=None, instructions="Be brief.")
    previous = follow(chat, None)
    chat.instructions = None
    follow(chat, previous)
    assert (chat.model.last.turns, chat.model.last.instructions) == ([1, 2], [])


def test_a_developer_item_is_inherited_along_a_chain(converse):
    chat = converse("responses", id=None, instructions=[{"role": "developer", "content": "Be brief."}])
    previous = follow(chat, None)
    chat.instructions = None
    follow(chat, previous)
    assert (chat.model.last.turns, chat.model.last.instructions) == ([1, 2], ["Be brief."])


@on_both_databases
@pytest.mark.parametrize("id", ["chat", None])
def test_a_stored_item_is_put_in_place_of_its_reference(converse, id):
    chat = converse("responses", id=id)
    chat.policy(keep_turns=1)
    seen = set()
    for _ in range(3):
        last = chat.say(reply=Say("Answer", reasoning="Think"))
        before, chat.transcript[-2:] = chat.transcript[-2:], map(reference, last.reply)
        seen.add(chat.id)
    sent = chat.say().sent
    assert (sent.turns, sent.messages[1:3]) == ([3, 4], before)
    assert seen == {chat.id}


@streamed_or_not
@pytest.mark.parametrize("fields", [{"previous_response_id": "resp_unknown"}, {"conversation": "conv_1"}])
def test_a_request_that_leans_on_the_providers_state_is_relayed_uncut(converse, stream, fields):
    chat = converse("responses", stream=stream)
    chat.policy(keep_turns=1)
    chat.talk(3)
    chat.body = fields | ({"stream": True} if stream else {})
    assert_unmanaged(chat, [chat.question()])
    assert chat.stored() == chat.transcript


def test_a_reference_that_is_not_stored_is_relayed_uncut(converse):
    chat = converse("responses")
    chat.policy(keep_turns=1)
    chat.talk(3)
    assert_unmanaged(chat, [reference({"id": "msg_unknown"}), chat.question()])


@pytest.mark.parametrize("id", ["chat", None])
def test_another_workspaces_response_and_items_are_unknown(converse, id):
    owner = converse("responses", id=id)
    previous = follow(owner, None)
    other = converse("responses", id=id, workspace=unique("other"))
    failure(other.post([other.question(), reference(owner.transcript[-1]), other.question()]), 404)
    other.body["previous_response_id"] = previous
    failure(other.post([other.question()]), 404)
    assert other.model.requests == []


def test_a_deleted_conversations_response_is_unknown(converse):
    chat = converse("responses", id=None)
    previous = follow(chat, None)
    ok(chat.rest("DELETE"))
    chat.transcript, chat.body["previous_response_id"] = [], previous
    assert_unmanaged(chat, [chat.question()])


def test_a_previous_response_id_that_is_no_string_is_refused(converse):
    chat = converse("responses", body={"previous_response_id": 7})
    assert failure(chat.post(), 422)["param"] == "previous_response_id"


def test_a_new_developer_item_joins_a_chain_and_a_repeated_one_does_not(converse, upstream):
    rule, note = ({"role": "developer", "content": text} for text in ("Be brief.", "It is raining."))
    chat = converse("responses", model=upstream.model(template=False), id=None, instructions=[rule])
    previous = follow(chat, None)
    chat.instructions = [rule, note]

    follow(chat, previous)

    sent = chat.model.last.messages
    assert (len(sent), sent[0], sent[3]) == (5, rule, note)


@pytest.mark.parametrize("reply", [Reset(after=3), Raw([event({"type": "response.created"}, True)])])
def test_a_stream_that_is_relayed_uncut_also_ends_in_an_error_event_if_it_breaks(converse, reply):
    chat = converse("responses", stream=True, body={"conversation": "conv_1"})
    chat.model.script(reply)

    assert read_events(chat.post().content)[-1]["type"] == "error"
