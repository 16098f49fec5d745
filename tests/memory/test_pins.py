"""A pin keeps its turn in the context, word for word and in order."""

import pytest

from tests.support.checks import failure, ok
from tests.support.marks import each_strategy, on_both_databases
from tests.support.transcript import filler


def pin(chat, turn, method="PUT"):
    """By the turn's last message, since any of them stands for it."""
    message = [row for row in chat.messages() if row["turn"] == turn][-1]
    ok(chat.rest(method, f"/messages/{message['id']}/pin"), 204)


def pinned_turns(chat):
    return sorted({row["turn"] for row in chat.messages() if row["pinned"]})


@pytest.fixture
def small_chat(converse, upstream, api):
    chat = converse(api, model=upstream.model(window=4000))
    chat.policy(context_window=4000)
    return chat


@each_strategy
@pytest.mark.parametrize("cut", ["turns", "tokens", "manual"])
def test_pinned_turns_outlive_every_cut(small_chat, summarizer, strategy, cut):
    chat = small_chat
    chat.policy(strategy=strategy, summarizer_model=summarizer.name)
    chat.talk(5, calls=2)
    pin(chat, 4)
    pin(chat, 2)
    pinned = [row["message"] for row in chat.messages() if row["turn"] in (2, 4)]
    if cut == "turns":
        chat.policy(keep_turns=1)
    for _ in range(5):
        chat.say(filler(700 if cut == "tokens" else 5))
        chat.settle()
    if cut == "manual":
        chat.compact()

    sent = chat.say().sent
    kept = [1, 2, 4] if strategy == "keep_opening" else [2, 4]
    assert [turn for turn in sent.turns if turn <= 5] == kept == chat.boundary()["kept_turns"]
    start = sent.messages.index(pinned[0])
    assert sent.messages[start : start + len(pinned)] == pinned
    assert sent.summarized[:5] == ([1, 2, 3, 4, 5] if strategy == "summarize" else [])


@on_both_databases
def test_a_pin_brings_a_hidden_turn_back_and_removing_it_hides_the_turn_again(converse, api):
    chat = converse(api)
    chat.policy(keep_turns=1)
    chat.talk(4)
    pin(chat, 2)
    pin(chat, 2)
    assert pinned_turns(chat) == chat.get("/export")["pinned_turns"] == [2]
    assert [row["turn"] for row in chat.messages() if row["in_context"]] == [2, 2, 4, 4]
    last = chat.say()
    assert (last.sent.turns, last.hidden_turns) == ([2, 4, 5], 2)

    pin(chat, 2, "DELETE")
    assert pinned_turns(chat) == []
    assert chat.say().sent.turns == [5, 6]


def test_any_message_of_a_pinned_turn_unpins_it(converse):
    chat = converse()
    chat.talk(2)
    pin(chat, 1)
    ok(chat.rest("DELETE", f"/messages/{chat.messages()[0]['id']}/pin"), 204)
    assert pinned_turns(chat) == []


def test_a_pinned_turns_tool_output_is_not_cleared(small_chat):
    chat = small_chat
    chat.policy(keep_tool_results=1)
    chat.say(calls=1, output=filler(400))
    pin(chat, 1)
    results = [part.text for part in chat.talk(9, calls=1, output=filler(400)).sent.parts("result")]
    assert results[0] == filler(400) != results[1]


def test_a_pin_gives_way_only_while_the_request_cannot_fit(small_chat):
    chat = small_chat
    chat.say(filler(1500))
    pin(chat, 1)
    assert chat.talk(4, filler(600)).sent.turns[0] == 1
    assert chat.say(filler(2700)).sent.turns in ([6], [5, 6])
    assert pinned_turns(chat) == [1]
    assert chat.talk(2).sent.turns[0] == 1
    assert chat.model.refused == []


def test_a_pin_stays_with_its_branch(converse, api):
    chat = converse(api)
    chat.policy(keep_turns=1)
    chat.talk(3, "Original")
    pin(chat, 1)
    pin(chat, 3)
    chat.rewind(2)
    sent = chat.talk(4, "Edited").sent
    assert sent.turns == [1, 5, 6]
    assert pinned_turns(chat) == [1]


def test_a_pin_is_honoured_for_a_client_that_sends_no_id(converse):
    chat = converse(id=None)
    chat.policy(keep_turns=1)
    chat.talk(2)
    pin(chat, 1)
    assert chat.talk(3).sent.turns == [1, 4, 5]


@on_both_databases
def test_only_a_message_of_this_conversation_can_be_pinned(converse):
    chat, other = converse(), converse(id="other")
    chat.say()
    other.say("Something else")
    for message_id in (other.messages()[0]["id"], "unknown", "9" * 40):
        failure(chat.rest("PUT", f"/messages/{message_id}/pin"), 404)
    assert pinned_turns(chat) == pinned_turns(other) == []
