"""What counts against the window, and how reported usage corrects the estimates."""

import base64
import json
import random

import pytest

from tests.support.replies import Say, Tokens
from tests.support.sse import read_events
from tests.support.transcript import count_tokens, filler
from tests.window.histories import QUESTION, ROOM, WINDOW, cuts, preload

TEXTS = {
    "prose": "The committee met on Tuesday and agreed to put off the vote until spring. ",
    "japanese": "会議は火曜日に開かれ、採決を春まで延期することで合意しました。",
    "chinese": "委员会于星期二开会,同意把表决推迟到春天。",
    "code": "for (i = 0; i < n; i++) { a[i] = f(b[i], &c->d) ? x[i++] : -1; }\n",
    "json": json.dumps({"id": 48213, "at": "2024-03-01T10:22:31Z", "xy": [1.5, -2.25], "ok": True}),
}


def image(size):
    return "data:image/png;base64," + base64.b64encode(random.Random(size).randbytes(size)).decode()


@pytest.fixture
def chat(converse, upstream, api):
    chat = converse(api, model=upstream.model(window=WINDOW))
    chat.policy(context_window=WINDOW)
    return chat


@pytest.mark.parametrize("kind", TEXTS)
def test_a_history_never_measured_is_cut_to_fit_at_the_first_try(converse, upstream, kind):
    chat = converse(model=upstream.model(window=WINDOW))
    chat.policy(context_window=WINDOW)
    preload(chat, [TEXTS[kind] * (200 // count_tokens(TEXTS[kind]))] * 25)
    sent = chat.say().sent
    assert chat.model.refused == []
    assert 0.2 * ROOM < sent.tokens < 0.8 * ROOM


@pytest.mark.parametrize("factor", [0.5, 2.5])
def test_cuts_follow_the_upstreams_own_count(chat, factor):
    chat.model.window = None
    chat.model.default = lambda request: Say("Answer", usage=Tokens(int(request.tokens * factor), 1))
    chat.talk(25, filler(int(200 / factor)))
    fullest = max(request.usage.prompt for request in chat.model.requests)
    assert cuts(chat.model.requests)
    assert 0.65 * ROOM < fullest < 0.85 * WINDOW


def test_a_large_image_is_sent_unchanged_and_cuts_nothing(converse, upstream, api):
    chat = converse(api, model=upstream.model(window=32_000))
    chat.policy(context_window=32_000)
    chat.talk(2)
    chat.say("What is this?", image=image(1_500_000))
    last = chat.say()
    assert last.sent.messages == chat.transcript[: -len(last.reply)]
    assert len(last.sent.parts("image")) == 1
    assert chat.boundary() is None


def test_small_images_count_for_what_they_cost(chat):
    assert chat.talk(6, image=image(60)).hidden_turns > 0
    assert chat.model.refused == []


def test_tool_definitions_count_against_the_window(chat):
    chat.body["tools"] = [chat.wire.TOOL | {"description": filler(2200)}]
    preload(chat, [QUESTION] * 9)
    last = chat.say()
    assert last.hidden_turns > 0
    assert last.sent.body["tools"] == chat.body["tools"]
    assert chat.model.refused == []


@pytest.mark.parametrize(
    ("api", "cap"),
    [
        ("chat", "max_tokens"),
        ("chat", "max_completion_tokens"),
        ("responses", "max_output_tokens"),
        ("messages", "max_tokens"),
    ],
)
def test_room_is_left_for_the_reply_that_the_request_allows(converse, upstream, api, cap):
    chat = converse(api, model=upstream.model(window=20_000, counts_reply=True), body={cap: 5000})
    chat.policy(context_window=20_000, compact_at=0.95)
    assert chat.talk(20, filler(1000)).hidden_turns > 0
    assert chat.model.refused == []


def test_a_reply_cap_as_large_as_the_window_takes_only_a_quarter_of_it(converse):
    chat = converse(body={"max_tokens": WINDOW})
    chat.policy(context_window=WINDOW)
    assert chat.talk(9, QUESTION).hidden_turns == 0


def test_a_request_is_never_refused_on_an_estimate(converse, api):
    chat = converse(api, instructions=filler(900))
    chat.policy(context_window=1000)
    sent = chat.say(filler(5000)).sent
    assert sent.texts() == [filler(900), f"[q1] {filler(5000)}"]


@pytest.mark.parametrize(
    ("usage", "state"), [("reported", "measured"), ("never", "unmeasured"), ("rejected", "unmeasured")]
)
def test_a_stream_that_does_not_ask_for_usage_is_cut_in_time(converse, upstream, usage, state):
    chat = converse(model=upstream.model(window=WINDOW, usage=usage), stream=True)
    chat.policy(context_window=WINDOW)
    last = chat.talk(25, QUESTION)
    assert last.hidden_turns > 0
    assert max(request.tokens for request in chat.model.requests) < ROOM
    assert all(chunk["choices"] for chunk in read_events(last.response.content))
    shown = chat.usage()
    assert shown["state"] == state
    assert shown["prompt_tokens"] == (last.sent.tokens if state == "measured" else None)


def test_the_rounds_of_a_providers_own_tool_do_not_inflate_the_estimate(converse):
    chat = converse("responses")
    chat.model.template = False
    chat.policy(context_window=32_000)
    chat.talk(12, filler(400))
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Found"}]}

    chat.say(reply=Say(body={"output": [search, answer]}, usage=Tokens(28_000, 10)))

    assert chat.say().hidden_turns == 0
