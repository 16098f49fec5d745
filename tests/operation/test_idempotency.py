"""A request that repeats an `Idempotency-Key` gets the first one's response."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.checks import failure, ok
from tests.support.environment import eventually, unique
from tests.support.marks import streamed_or_not
from tests.support.replies import Error, Gate

KEY = {"idempotency-key": "first"}


@streamed_or_not
def test_a_repeat_gets_the_same_bytes_with_no_call_and_no_turn(converse, api, stream):
    chat = converse(api, stream=stream, history="append", headers=KEY)

    first, second = chat.post(), chat.post()

    assert second.content == first.content
    for name in ("content-type", "x-conversation-id", "x-context-hidden-turns"):
        assert second.headers[name] == first.headers[name]
    assert "idempotency-key" not in chat.model.last.headers
    assert (len(chat.model.requests), len(chat.messages())) == (1, 2)


def test_the_body_counts_by_its_meaning(converse):
    chat = converse(headers=KEY)
    request = chat.request()
    ok(chat.server.http.send(request))
    respaced = json.dumps(dict(reversed(json.loads(request.content).items())), indent=2)
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}

    ok(chat.server.http.post(request.url, content=respaced, headers=headers))
    assert failure(chat.post([chat.question("Another")]), 422)["param"] == "Idempotency-Key"
    assert len(chat.model.requests) == 1


def test_a_key_holds_in_one_conversation_only(converse, upstream):
    model = upstream.model()
    others = [{"id": "a"}, {"id": "b"}, {"id": "a", "workspace": unique("other")}]
    for options in others:
        converse(model=model, headers=KEY, **options).say()
    assert len(model.requests) == len(others)


def test_with_no_id_a_conversation_is_known_by_its_start(converse):
    chat = converse(id=None, headers=KEY)

    first, repeat, other = chat.post(), chat.post(), chat.post([chat.question("Another")])

    assert first.headers["x-conversation-id"] == repeat.headers["x-conversation-id"]
    assert other.headers["x-conversation-id"] != first.headers["x-conversation-id"]
    assert len(chat.model.requests) == 2


def test_an_error_is_not_kept_and_a_delete_takes_the_response_with_it(converse):
    chat = converse(headers=KEY)
    chat.model.script(Error(500), "Deleted", "Anew")

    assert chat.post().status_code == 500
    assert "Deleted" in chat.post().text
    ok(chat.rest("DELETE"))
    assert "Anew" in chat.post().text


def test_repeats_that_arrive_together_share_one_call(converse):
    chat = converse(history="append", headers=KEY)
    chat.model.default = gate = Gate(lambda _: unique("Answer"))

    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(chat.post) for _ in range(4)]
        gate.wait()
        gate.release()

    assert len({call.result().content for call in calls}) == 1
    assert (len(chat.model.requests), len(chat.messages())) == (1, 2)


@pytest.mark.parametrize("database", ["postgres"])
def test_repeats_on_two_replicas_leave_one_turn_and_one_answer(converse, replicas, upstream):
    model = upstream.model(default=(gate := Gate(lambda _: unique("Answer"))))
    chats = [converse(server=each, model=model, history="append", headers=KEY) for each in replicas]

    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(chat.post) for chat in chats]
        eventually(lambda: len(gate.held) == 2, "both to reach the model")
        gate.release()

    first, second = (ok(call.result()) for call in calls)
    assert first == second
    assert len(chats[0].messages()) == 2
