"""Where cache marks go, and that there are never more than four."""

import json

import pytest

from app.dialects.messages.marks import MarkPlace, with_marks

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
