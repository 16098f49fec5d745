"""Where Anthropic's cache marks and OpenAI's breakpoints go, and what they save."""

import json

import pytest

from app.dialects import DIALECTS
from app.dialects.breakpoints import are_taken
from app.dialects.messages.marks import MarkPlace, with_marks
from app.dialects.requests import read_request
from tests.support.cache import AnthropicCache, OpenAICache, input_cost
from tests.support.environment import unique
from tests.support.transcript import filler

MARK, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}


def marks_after(given, places, leading=0, automatic=None):
    blocks = [{"type": "text", "text": "Hi"} | ({"cache_control": mark} if mark else {}) for mark in given]
    bodies = [json.dumps({"role": "user", "content": [block]}).encode() for block in blocks]
    marked = with_marks(bodies, map(MarkPlace, places), leading, automatic and json.dumps(automatic).encode())
    return [json.loads(body)["content"][0].get("cache_control") for body in marked]


@pytest.mark.parametrize(
    ("given", "places", "leading", "automatic", "expected"),
    [
        ([None, None, None], [0], 0, None, [None, None, None]),
        ([None, None, HOUR], [0], 2, None, [HOUR, None, HOUR]),
        ([None, None, None], [1, 0], 2, MARK, [None, MARK, None]),
        ([None, MARK, MARK], [0], 2, None, [MARK, None, MARK]),
        ([None, None, MARK], [0], 3, None, [None, None, MARK]),
        ([MARK] * 6, [], 1, None, [None, None, None, MARK, MARK, MARK]),
    ],
    ids=["unused", "same life", "by priority", "makes way", "no room", "piled up"],
)
def test_marks(given, places, leading, automatic, expected):
    assert marks_after(given, places, leading, automatic) == expected


def test_a_mark_follows_the_task_once_its_steps_are_cut(converse):
    chat = converse("messages", body={"cache_control": MARK})
    chat.say("Task", calls=1, rounds=3)
    chat.compact(keep_steps=1)
    first, *rest = chat.say().sent.messages
    assert first["content"] == [{"type": "text", "text": "[q1] Task", "cache_control": MARK}]
    assert "cache_control" not in json.dumps(rest)


def test_a_mark_comes_before_recalled_text(converse):
    chat = converse("messages", body={"cache_control": MARK})
    chat.policy(keep_turns=1, recall_tokens=200)
    chat.say("The locker code is 4471")
    chat.say()
    *_, reply, question = chat.say("Which locker code?").sent.messages
    assert reply["content"][-1]["cache_control"] == MARK
    assert "4471" in question["content"]


TEXT = {"type": "text", "text": "Hi"}


@pytest.mark.parametrize(
    ("second", "marked"),
    [
        ({"role": "system", "content": "Be brief.", "clear_at": "next_user_message"}, (0, 0)),
        ({"role": "system", "content": "Be brief.", "clear_at": "never"}, (1, 0)),
        (
            {"role": "assistant", "content": [TEXT, {"type": "fallback"}, {"type": "mcp_tool_listing"}]},
            (1, 0),
        ),
        ({"role": "assistant", "content": [{"type": "redacted_thinking"}]}, (0, 0)),
        ({"role": "system", "content": []}, (0, 0)),
    ],
)
def test_a_mark_goes_to_the_nearest_block_that_takes_one(second, marked):
    bodies = [json.dumps(each).encode() for each in ({"role": "user", "content": [TEXT]}, second)]
    messages = map(json.loads, with_marks(bodies, [MarkPlace(1)], 1, None))
    assert [
        (at, index)
        for at, message in enumerate(messages)
        for index, block in enumerate(message["content"])
        if "cache_control" in block
    ] == [marked]


def test_a_signed_compaction_stays_the_first_block(converse, upstream):
    compaction = {"type": "compaction", "content": "They spoke of pears.", "signature": "sealed"}
    for role in ("user", "assistant"):
        chat = converse(
            "messages", id=role, model=upstream.model(template=False), body={"cache_control": MARK}
        )
        chat.policy(context_window=2500, digest=True, recall_tokens=200)
        chat.transcript = [{"role": role, "content": [compaction]}]
        for _ in range(3):
            sent = chat.say(
                "Pears?", calls=1, rounds=12, output="pears " + filler(300), reply=filler(300)
            ).sent
        assert sent.messages[0]["content"][0]["type"] == "compaction"
        assert (sent.digest != "", chat.model.refused) == (True, [])


def recalling_cost(converse, upstream, api, name, recall_tokens):
    """Return what an input token costs on average, in plain ones, once the conversation is cut."""
    cache, body = (AnthropicCache(), {"cache_control": MARK}) if api == "messages" else (OpenAICache(), {})
    model = upstream.model(name=f"{unique('route')}/{name}", cache=cache)
    chat = converse(api, model=model, workspace=unique("workspace"), body=body)
    chat.policy(context_window=8000, recall_tokens=recall_tokens)
    for turn in range(50):
        chat.say(f"What about locker{turn % 5}? {filler(200)}")
    last = model.requests[-20:]
    assert all(bool(request.recalled) == bool(recall_tokens) for request in last)
    assert model.refused == []
    return input_cost(last) / sum(request.tokens for request in last)


def test_recall_leaves_the_cache_warm(converse, upstream, api):
    assert recalling_cost(converse, upstream, api, "gpt-6.2-sol", 300) < 0.5


def test_without_breakpoints_it_would_not(converse, upstream):
    assert recalling_cost(converse, upstream, "chat", "house-model", 300) == pytest.approx(1.25, abs=0.01)


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("gpt-5.6", None, True),
        ("openai/gpt-6.3-astra", None, True),
        ("gpt-5.10-mini", None, True),
        ("gpt-5.5", None, False),
        ("gpt-5-2025-08-07", None, False),
        ("gpt-35-turbo", None, False),
        ("deployment", {"ttl": "12h"}, True),
        ("gpt-6", {"mode": "explicit"}, False),
    ],
)
def test_which_requests_take_breakpoints(model, options, expected):
    body = {"model": model, "input": "Hi", "prompt_cache_options": options}
    assert are_taken(read_request(DIALECTS["responses"], json.dumps(body).encode(), 10)) == expected


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_model_that_refuses_breakpoints_is_asked_once(converse, upstream, api):
    chat = converse(api, model=upstream.model(name=f"{unique('route')}/gpt-6", breakpoints=False))
    chat.policy(keep_turns=1, strategy="keep_opening")
    assert chat.talk(6).sent.turns == [1, 5, 6]
    assert len(chat.model.refused) == 1


def test_recalled_text_reads_the_same_in_a_string_and_in_a_block(api):
    dialect = DIALECTS[api]
    plain = dialect.with_preface(dialect.say("user", "Why?"), "Recalled")
    assert dialect.with_preface(dialect.say_blocks(["Why?"]), "Recalled") == dialect.say_blocks(
        [plain["content"]]
    )


def test_recalled_text_follows_a_block_that_must_be_first():
    blocks = [{"type": "compaction"}, {"type": "image"}]
    prefaced = DIALECTS["messages"].with_preface({"role": "user", "content": blocks}, "Recalled")
    assert [block["type"] for block in prefaced["content"]] == ["compaction", "text", "image"]


def test_after_the_first_cut_the_instructions_stay_cached(converse, upstream):
    model = upstream.model(name=f"{unique('route')}/gpt-6", cache=OpenAICache())
    chat = converse(model=model, instructions=filler(1000))
    chat.policy(keep_turns=1)
    assert chat.talk(5).sent.usage.cached > 900
