"""Telling a rewrite from an edit."""

import json
import random
from copy import deepcopy

import pytest

from app import clients
from app.core.history.alignment import Resent, align
from app.core.history.branch import History
from app.core.history.chain import facts_of
from app.core.history.naming import resume_key, title_of
from app.core.history.rewording import AS_STORED
from app.dialects import DIALECTS
from tests.support.transcript import filler

CHAT = DIALECTS["chat"]
NOTE = {"role": "system", "content": "Write in the past tense."}
FILES = "I have *added these files to the chat* so you can go ahead and edit them."


def user(*blocks):
    parts = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"role": "user", "content": parts}


def image(name):
    return {"type": "image_url", "image_url": {"url": f"https://example.com/{name}"}}


def said(text):
    return {"role": "assistant", "content": text}


def step(call_id, output, arguments='{"path": "a.py"}'):
    call = {"id": call_id, "type": "function", "function": {"name": "read", "arguments": arguments}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": output},
    ]


def history_of(messages):
    return History([], []).extended(
        [CHAT.parse(each) for each in messages], [json.dumps(each).encode() for each in messages]
    )


def aligned(stored, resent, client=None, known=AS_STORED):
    stored, resent = history_of(stored), history_of(resent)
    facts = [facts_of(CHAT.parse_encoded(body)) for body in resent.bodies]
    given = Resent(facts, resent.bodies, clients.named(client), CHAT.parse_encoded)
    return align(stored, [meta.id for meta in stored.metas], 0, known, given)


def continues(before, after):
    later = [said("First answer"), user("Second question"), said("Second answer")]
    found = aligned([*before, *later], [*after, *later, user("Third question")])
    return bool(found) and (len(found.bodies), len(found.new_bodies)) == (len(before) + 3, 1)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([user("<context>Monday</context>", "Hi")], [user("<context>Tuesday</context>", "Hi")]),
        ([user("<env>9:00</env>\nHi")], [user("<env>9:05</env>\nHi")]),
        ([user("<open-editors>a</open-editors>", "Hi")], [user("Hi")]),
        ([user("<context>Monday</context>"), user("Hi")], [user("<context>Tuesday</context>"), user("Hi")]),
        ([user("Hi"), *step("a", filler(200))], [user("Hi"), *step("a", "[pruned]")]),
        ([user("Hi"), *step("a", "Text")], [user("Hi"), *step("b", "Text")]),
        (
            [user("Hi"), *step("a", "Text", json.dumps({"text": filler(90)}))],
            [user("Hi"), *step("a", "Text", "{}")],
        ),
        ([user("Hi"), *step("a", "Text")], [user("Hi")]),
        ([user("Look", image("cat"))], [user("Look", "(image removed)")]),
        ([user("Hi"), NOTE], [user("Hi")]),
        (
            [user("Hi"), *step("a", "Text"), user("<system-reminder>1</system-reminder>")],
            [user("Hi"), *step("a", "Text")],
        ),
        ([user("Hi")], [user("Hi"), NOTE]),
        ([user("Hi\n[Note: be brief]")], [user("Hi")]),
    ],
)
def test_a_rewrite_continues_the_stored_history(before, after):
    assert continues(before, after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([user("My code is 4471")], [user("My code is 4472")]),
        ([user("Hi\nMy code is 4471")], [user("Hi")]),
        ([user("<context>Monday</context>", "Hi")], [user("<context>Tuesday</context>", "Hello")]),
        ([user("Fix <code>x = 1</code>")], [user("Fix <code>x = 2</code>")]),
        ([user("<poem>Roses</poem>")], [user("<poem>Violets</poem>")]),
        ([user("<candidate>Ann</candidate> Rate")], [user("<candidate>Bob</candidate> Rate")]),
        ([user("Log in\n[password: 4471]")], [user("Log in\n[password: none]")]),
        ([user("[code: 4471]")], [user("[code: 4472]")]),
        ([user("Look", image("cat"))], [user("Look", image("dog"))]),
        ([user("Hi"), *step("a", "Text")], [user("Hi"), *step("a", "Text", '{"path": "b.py"}')]),
        ([user("Hi"), said("Hello"), user("More")], [user("Hi"), said("Goodbye"), user("More")]),
        ([user("Hi"), user("My code is 4471")], [user("Hi")]),
    ],
)
def test_an_edit_does_not(before, after):
    assert not continues(before, after)


def test_a_change_that_no_kept_reply_follows_is_no_rewrite():
    assert not aligned([user("<env>1</env>Hi"), said("Hello")], [user("<env>2</env>Hi")])


def test_retrieved_text_may_leave_the_last_question_once():
    first = [user("Sources: a page\n\nWhat is my code?\nIt is 4471"), said("Yes")]
    found = aligned(first, [user("What is my code?\nIt is 4471"), said("Yes"), user("Next")])
    assert found.rewording.wordings[0].words_differ
    assert not aligned(first, [user("What is my"), said("Yes"), user("Next")])
    assert not aligned(first, [user("What is my code?"), said("Yes"), user("Next")], known=found.rewording)


def test_files_that_move_with_the_conversation_are_not_new():
    def files(text):
        return [user(f"{FILES}\n{text}"), said("Ok.")]

    stored = [*files("a.py"), user("One"), NOTE, said("First")]
    found = aligned(stored, [user("One"), said("First"), *files("a.py b.py"), user("Two"), NOTE], "aider")
    assert [json.loads(body) for body in found.new_bodies] == [user("Two")]
    assert [(each.before, each.roles) for each in found.rewording.inserts] == [
        (5, ["user", "assistant"]),
        (6, ["system"]),
    ]


def test_no_mix_of_rewrites_hides_an_edit_or_loses_a_message():
    for seed in range(400):
        source = random.Random(seed)
        turns = [
            [user(f"<env>{n}</env>", f"Question {n}"), *step(f"call{n}", filler(80)), said(f"Answer {n % 2}")]
            for n in range(5)
        ]
        resent, edited = deepcopy(turns), source.choice([None, *range(5)])
        for number, turn in enumerate(resent):
            turn[0] = user(
                f"<env>{source.randrange(5)}</env>", f"Question {number}" + "!" * (number == edited)
            )
            turn[1:3] = source.choice(
                [turn[1:3], [], step("renamed", filler(80)), step(f"call{number}", "[pruned]")]
            )
            turn += [NOTE] * source.randrange(2)
        stored, resent = (
            [each for turn in these for each in turn] for these in (turns, [*resent, [user("Next")]])
        )
        found = aligned(stored, resent)
        assert len(found.bodies if found else []) == 4 * (5 if edited is None else edited), seed
        if found:
            slots = [[body] for body in (*found.bodies, *found.new_bodies)]
            for insert in reversed(found.rewording.inserts):
                slots[insert.before][:0] = insert.bodies
            assert [json.loads(body) for slot in slots for body in slot if body] == resent, seed
        if edited is None:
            keys = [
                resume_key({}, history_of(each), len(each) - 1, CHAT.parse_encoded, clients.named(None))
                for each in (stored, resent)
            ]
            assert keys[0] == keys[1], seed


@pytest.mark.parametrize(
    ("client", "opening"),
    [
        (None, [said("Welcome"), user("<context>Monday</context>", "Fix  the\nparser")]),
        ("claude-code", [user("<system-reminder>Rules</system-reminder>", "Fix the parser")]),
        (
            "codex",
            [user("# AGENTS.md instructions\n<INSTRUCTIONS>Tabs</INSTRUCTIONS>"), user("Fix the parser")],
        ),
        ("aider", [user(FILES), said("Ok."), user("Fix the parser")]),
    ],
)
def test_a_title_is_the_users_words(client, opening):
    assert title_of(history_of(opening), CHAT.parse_encoded, clients.named(client)) == "Fix the parser"
