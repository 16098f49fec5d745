"""An upstream that breaks off, and a client that leaves."""

import asyncio
import contextlib

import httpx
import pytest

from tests.support.checks import failure
from tests.support.environment import eventually
from tests.support.replies import Gate, Raw, Reset, Say
from tests.support.sse import DONE, event, read_events
from tests.support.upstream import json_reply

ENDINGS = [b"[DONE]", b'"stop"', b"message_stop", b"end_turn", b"response.completed"]


def opening_events(chat):
    reply = chat.wire.render({"model": chat.model.name}, Say("Half an answer"), None)
    return list(chat.wire.stream({}, reply))[:4]


@pytest.mark.parametrize("end", [[Reset()], [], [b'data: {"cho']], ids=["reset", "closed", "mid-event"])
def test_a_broken_stream_ends_in_an_error_event_and_the_retry_is_clean(converse, api, end):
    chat = converse(api, stream=True, history="append")
    chat.say()
    opening = opening_events(chat)
    chat.model.script(Raw(opening + end))

    content = chat.post().content

    assert content.startswith(b"".join(opening))
    last = read_events(content)[-1]
    assert last.get("error") or last["type"] == "error"
    assert not [ending for ending in ENDINGS if ending in content]
    retry = chat.say().sent
    assert (retry.turns, retry.texts("assistant")) == ([1, 2], ["Answer [a1]"])


def test_an_error_event_is_relayed_once_and_stores_nothing(converse, api):
    chat = converse(api, stream=True)
    chat.say()
    error = {
        "chat": {"error": {"message": "Overloaded"}},
        "responses": {"type": "response.failed", "response": {"status": "failed", "output": []}},
        "messages": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    }[api]
    pieces = [*opening_events(chat), event(error, named=api != "chat")]
    chat.model.script(Raw(pieces))

    assert chat.post().content == b"".join(pieces)
    assert chat.read(chat.stored()).turns == [1]


@pytest.mark.parametrize(
    "reply",
    [
        json_reply({"error": {"message": "Provider returned an error", "code": 502}}),
        json_reply([]),
        Raw([b"<html>Sign in</html>"], content_type="text/html"),
        Raw([b'{"choices": [', Reset()], content_type="application/json"),
    ],
    ids=["error", "array", "html", "half"],
)
def test_a_200_that_holds_no_reply_stores_nothing(converse, api, reply):
    chat = converse(api)
    chat.say()
    chat.model.script(reply)

    assert chat.post().status_code in (200, 502)
    assert chat.read(chat.stored()).turns == [1]


@pytest.mark.parametrize(
    ("stream", "after"),
    [(True, None), (True, 4), (False, None)],
    ids=["before the first byte", "mid-stream", "not streamed"],
)
async def test_a_client_that_leaves_ends_the_upstream_call(converse, api, stream, after):
    chat = converse(api, stream=stream, history="append")
    chat.say()
    gate = Gate(after=after)
    chat.model.script(gate)

    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        call = asyncio.create_task(client.send(chat.request()))
        abandoned = await asyncio.to_thread(gate.wait)
        call.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await call

    await asyncio.to_thread(eventually, lambda: abandoned.closed_early, "the upstream call to be closed")
    assert chat.say().sent.turns == [1, 2]
    assert len(chat.messages()) == 4


def test_a_reply_is_stored_before_the_stream_tells_the_client_that_it_is_whole(converse, api):
    chat = converse(api, stream=True)
    last_event = {"chat": "[DONE]", "responses": "response.completed", "messages": "message_stop"}[api]

    response = chat.post(stream=True)
    assert any(last_event in line for line in response.iter_lines())
    response.close()

    assert chat.read(chat.stored()).texts() == ["[q1] Question", "Answer [a1]"]


def test_a_second_choice_that_breaks_off_breaks_the_stream(converse):
    chat = converse(stream=True, body={"n": 2})
    choices = [{"index": 1, "delta": {"content": "Half"}}, {"index": 0, "delta": {}, "finish_reason": "stop"}]
    chat.model.script(Raw([event({"choices": [choice]}) for choice in choices]))

    assert read_events(chat.post().content)[-1]["error"]["code"] == "upstream_interrupted"


def test_a_reply_that_cannot_be_stored_is_never_passed_off_as_stored(converse):
    chat = converse()
    malformed = {"choices": [{"message": {"role": "assistant", "content": 7}, "finish_reason": "stop"}]}
    broken = [
        b'data: {"choices": [{"delta": {"content": "Hole\n\n',
        event({"choices": [{"delta": {"content": "Hi"}}]}),
    ]
    chat.model.script(json_reply(malformed), json_reply({"note": "No choices"}), Raw([*broken, DONE]))

    failure(chat.post(), 502, "unreadable_reply")
    assert chat.post().headers["x-context-managed"] == "false"
    chat.stream = True
    assert chat.post().content.splitlines()[-2].endswith(b'"code":"unreadable_reply"}}')
    failure(chat.rest("GET"), 404)
