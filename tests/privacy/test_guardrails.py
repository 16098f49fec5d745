"""A chat with no id whose every question is also sent under a guardrail's instructions."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.privacy.words import listed
from tests.support.marks import on_both_databases
from tests.support.replies import Gate


@pytest.fixture
def pair(converse, upstream):
    def make(api="chat", user="u1", **options):
        common = {"id": None, "headers": {"x-user-id": user}}
        guard = converse(
            api, model=upstream.model(default="Harmless"), instructions="Is it abusive?", **common
        )
        return converse(api, instructions="Help with orders.", **common, **options), guard

    return make


def check(guard, chat, transcript, question):
    guard.transcript = list(transcript)
    return guard.send([question])


@on_both_databases
def test_a_guardrail_before_each_turn_makes_no_copy(pair, api):
    chat, guard = pair(api)
    told = set()
    for _ in range(4):
        check(guard, chat, chat.transcript, chat.question())
        chat.say(calls=1)
        told |= {chat.id, guard.id}

    assert told == {row["id"] for row in listed(chat)} == {chat.id}
    assert chat.context().turns == [1, 2, 3, 4]
    assert len(chat.stored()) == len(chat.transcript)
    assert [row["answer"] for row in chat.get("/side_requests")["data"]] == ["Harmless"] * 4


@on_both_databases
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("last", ["chat", "guardrail"])
def test_a_guardrail_beside_each_turn_makes_no_copy(pair, last, stream):
    chat, guard = pair(stream=stream)
    told = set()
    with ThreadPoolExecutor() as pool:
        for _ in range(3):
            gates = Gate(after=2 if stream else None), Gate()
            chat.model.script(gates[0])
            guard.model.script(gates[1])
            calls = [
                pool.submit(check, guard, chat, list(chat.transcript), chat.question()),
                pool.submit(chat.ask),
            ][::-1]
            for gate in gates:
                gate.wait()
            for at in (1, 0) if last == "chat" else (0, 1):
                gates[at].release()
                calls[at].result()
            told |= {chat.id, guard.id}

    assert told == {row["id"] for row in listed(chat)} == {chat.id}
    assert [each["content"] for each in chat.stored()] == [each["content"] for each in chat.transcript]
    assert chat.context().instructions == ["Help with orders."]


def test_a_cut_holds_for_the_chat_and_its_guardrail(pair):
    chat, guard = pair()
    chat.talk(3)
    chat.compact(keep_turns=1)
    assert check(guard, chat, chat.transcript, chat.question()).sent.turns == [3, 4]
    assert chat.say().sent.turns == [3, 4]


@pytest.mark.parametrize(
    ("users", "instructions"),
    [(["", ""], ["A", "B"]), (["u1", "u2"], ["A", "B"]), (["u1", "u1"], ["A", "A"])],
)
def test_a_shared_opener_alone_merges_nothing(converse, users, instructions):
    for user, text in zip(users, instructions, strict=True):
        (chat := converse(id=None, body={"user": user}, instructions=text)).say()
    assert len(listed(chat)) == 2


def test_two_chats_that_both_go_on_part_again(pair):
    first, second = pair()
    for _ in range(3):
        first.say()
        second.say()
    assert first.id != second.id
    assert (first.stored(), second.stored()) == (first.transcript, second.transcript)


def test_a_response_goes_on_under_its_own_leading_instructions(converse):
    chat, responses = converse("responses", id=None, body={"user": "u1"}), []
    for text in ("Help with orders.", "Is it abusive?"):
        chat.transcript = []
        responses.append(chat.send([{"role": "developer", "content": text}, chat.question()]).response.json())
    chat.transcript, chat.body = [], {"previous_response_id": responses[0]["id"]}
    assert chat.say().sent.instructions == ["Help with orders."]
