"""With no id, a reply that comes back in another form is recognised by its call's id, or by its data."""

import pytest

from app.core.history.gist import share_a_call_id
from app.dialects import DIALECTS
from tests.support.marks import on_both_databases
from tests.support.replies import Call, Say

RANDOM = "call_Xk29fLq7TzB4mWd8"
EMPTY = {"role": "assistant", "content": ""}


def called(chat, call_id=RANDOM, question="What is the rate?"):
    chat.model.script(Say(calls=[Call(id=call_id)]))
    chat.ask(question, marked=False)
    return chat


def go_on(chat, call_id=RANDOM):
    """Answer the call, and tell whether the request stayed in its conversation."""
    before = chat.id
    chat.send(chat.wire.results([(call_id, "0.92")]))
    return chat.id == before


@on_both_databases
@pytest.mark.parametrize("turns_before", [0, 2])
@pytest.mark.parametrize(
    "change",
    [
        lambda call: [EMPTY, call],
        lambda call: [call | {"arguments": '{"query": "weather", "units": "metric"}'}],
        lambda call: [EMPTY | {"content": "Let me look."}, call | {"name": "tools.lookup"}],
    ],
    ids=["an empty message", "a default filled in", "words and a namespace"],
)
def test_a_changed_call_stays_and_goes_upstream_as_the_client_has_it(converse, turns_before, change):
    chat = converse("responses", id=None)
    for _ in range(turns_before):
        chat.say()
    called(chat)
    chat.transcript[-1:] = change(chat.transcript[-1])

    assert go_on(chat)

    assert chat.model.last.messages == chat.transcript[:-1]
    assert chat.read(chat.stored()).texts("user") == chat.read(chat.transcript).texts("user")


def test_a_context_block_may_change_in_the_first_exchange(converse, api):
    chat = called(converse(api, id=None), question="<context>09:00</context> Rate?")
    chat.transcript[0] = chat.wire.user("<context>09:01</context> Rate?")
    assert go_on(chat)


def test_chats_with_one_opener_keep_apart(converse):
    ids = [f"{RANDOM}{number}" for number in range(12)]
    chats = [called(converse("responses", id=None), each) for each in ids]
    for chat, call_id in zip(chats, ids, strict=True):
        chat.transcript.insert(-1, EMPTY)
        assert go_on(chat, call_id)


def test_an_id_that_a_server_only_counts_is_no_evidence(converse):
    chat = called(converse("responses", id=None), "call_1")
    chat.transcript[-1] |= {"id": None, "arguments": '{"query": "my own"}'}
    assert not go_on(chat, "call_1")


@pytest.mark.parametrize("other", ["question", "user"])
def test_another_persons_chat_is_not_joined_even_with_the_same_id(converse, other):
    chat = called(converse("responses", id=None))
    chat.transcript.insert(-1, EMPTY)
    if other == "user":
        chat.body = {"user": "someone else"}
    else:
        chat.transcript[0] = chat.wire.user("What is the time?")
    assert not go_on(chat)


@pytest.mark.parametrize(
    "reply", [Say('{"b": 2, "a": 1}'), Say(calls=[Call("output", {"b": 2, "a": 1})])], ids=["text", "a call"]
)
@pytest.mark.parametrize(("sent_back", "stays"), [('{"a":1,"b":2}', True), ('{"a":1,"b":3}', False)])
def test_structured_output_may_be_written_anew(converse, api, reply, sent_back, stays):
    chat = converse(api, id=None)
    chat.model.script(reply)
    chat.ask()
    before, chat.transcript[-1] = chat.id, EMPTY | {"content": sent_back}
    chat.say()
    assert (chat.id == before) == stays


@pytest.mark.parametrize(
    ("call_id", "is_random"),
    [
        ("toolu_01F8XAUFvncqMXL2ZoPnrST3", True),
        ("D681PevKs", True),
        ("fc_0d332ba3-a23f-64f4-0169-fb7cecdf6c81", True),
        ("call_0", False),
        ("call_00000001", False),
        ("call_abc123", False),
        ("toolcall1", False),
        ("functions.getWeatherNow:0", False),
    ],
)
def test_which_ids_are_evidence(call_id, is_random):
    call = {"type": "function_call", "call_id": call_id, "name": "getWeatherNow"}
    reply = [DIALECTS["responses"].parse(call)]
    assert share_a_call_id(reply, reply) == is_random


def test_the_same_data_after_someone_elses_tool_calls_is_no_evidence(converse):
    mine, theirs = converse(id=None), converse(id=None)
    for chat, output in ((mine, "Card 1020"), (theirs, "Card 4471")):
        chat.say(calls=1, output=output, reply='{"active":true}')
    mine.transcript[1:] = [EMPTY | {"content": '{"active": true}'}]
    mine.say()
    assert mine.id != theirs.id


def test_an_id_that_two_chats_were_given_is_no_evidence(converse):
    chats = [called(converse("responses", id=None), question=f"<context>{it}</context> Rate?") for it in "ab"]
    ids = {chat.id for chat in chats}
    chats[0].transcript[0] = chats[0].wire.user("<context>c</context> Rate?")
    chats[0].transcript.insert(-1, EMPTY)
    go_on(chats[0])
    assert chats[0].id not in ids
