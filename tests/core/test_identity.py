"""Stored ids and fingerprints stay as they are, whatever is added to the dialects or the policy."""

import pytest
from pydantic import create_model

from app.core.history import identity
from app.core.history.chain import START, chain, facts_of
from app.core.policy import Policy
from app.dialects import DIALECTS, content
from tests.released import known_ids


def last_meta(api, messages):
    return chain(START, (facts_of(DIALECTS[api].parse(message)) for message in messages))[-1]


def test_each_kind_of_message_has_the_id_of_this_version():
    rows = known_ids.rows()
    assert identity.VERSION == 1, "a new version needs a migration, and known ids of its own"
    ids = {
        (row["api"], row["name"]): last_meta(row["api"], [*row["after"], row["message"]]).id for row in rows
    }
    assert ids == {(row["api"], row["name"]): row["id"] for row in rows}


def test_a_block_that_a_dialect_learns_keeps_its_id_and_its_turn(monkeypatch):
    messages = [
        {"role": "user", "content": "Look"},
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "look"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "Here"},
        {"role": "user", "content": [{"type": "hologram", "url": "https://example.com/h"}]},
    ]
    before = last_meta("chat", messages)
    monkeypatch.setitem(content._MEDIA, "hologram", "image")
    assert DIALECTS["chat"].parse(messages[-1]).has("media")
    assert last_meta("chat", messages).anchor == before.anchor


@pytest.mark.parametrize(
    ("fields", "fingerprint"),
    [
        ({}, "3ad8ddfcc5441864"),
        ({"keep_turns": 4, "step_turns": 2, "strategy": "keep_opening"}, "1a8178876cb3fb07"),
        ({"strategy": "summarize", "summarizer_model": "small", "context_window": 8000}, "56541127d68deabb"),
        (
            {"compact_at": 1, "compact_to": 0.25, "keep_tool_results": None, "recall_tokens": 500},
            "a527d1770eb424ce",
        ),
    ],
)
def test_a_new_field_leaves_a_stored_fingerprint_valid_until_it_is_set(fields, fingerprint):
    later = create_model("Later", __base__=Policy, novelty=(int, 3))
    assert Policy(**fields).fingerprint == later(**fields).fingerprint == fingerprint
    assert later(**fields, novelty=4).fingerprint != fingerprint


def test_the_wording_of_summaries_is_no_part_of_the_fingerprint():
    first = Policy(strategy="summarize", summarizer_model="one")
    assert (
        first.fingerprint
        == Policy(strategy="summarize", summarizer_model="two", summary_prompt="Brief").fingerprint
    )
    assert first.fingerprint != Policy(strategy="summarize").fingerprint
