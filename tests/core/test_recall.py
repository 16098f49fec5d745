"""Recall's choice of passages."""

from app.core.recall.ranking import question_terms
from app.core.tokens import estimate
from tests.core.memory import MemoryChat
from tests.support.transcript import filler

QUESTION = "What was the locker code?"


def after(*texts, recall_tokens=300):
    chat = MemoryChat(keep_turns=0, recall_tokens=recall_tokens)
    for text in texts:
        chat.preload(1, text)
    return chat


def test_a_rare_word_outweighs_a_common_one():
    chat = after(*[f"Some code {filler(30)}"] * 10, f"Locker 4471 {filler(30)}", recall_tokens=160)
    assert "4471" in chat.say(QUESTION).recalled


def test_an_answer_is_recalled_with_the_question_beside_it():
    chat = after("Nice weather")
    chat.preload(1, "Choose a locker code", "4471")
    chat.preload(3, "Nice weather")
    assert "4471" in chat.say(QUESTION).recalled


def test_the_quotation_keeps_within_its_room():
    quoted = after(*[f"The locker {filler(40)}"] * 30).say(QUESTION).recalled
    assert 200 < estimate(quoted) <= 300


def test_a_long_message_gives_the_passage_that_matches():
    quoted = after(f"{filler(3000)} the locker code is 4471 {filler(3000)}").say(QUESTION).recalled
    assert "4471" in quoted
    assert estimate(quoted) <= 300


def test_cleared_and_pinned_turns_are_not_quoted():
    chat = MemoryChat(recall_tokens=300)
    chat.preload(1, "Locker 1111")
    chat.compact()
    chat.preload(1, "Locker 2222")
    chat.preload(1, "Locker 3333")
    chat.pinned.add(2)
    chat.change(keep_turns=0)
    quoted = chat.say(QUESTION).recalled
    assert [code in quoted for code in ("1111", "2222", "3333")] == [False, False, True]


def test_a_long_question_is_searched_by_its_two_ends():
    terms = question_terms(" ".join(["alpha", *(f"w{n}" for n in range(5000)), "omega"]))
    assert {"alpha", "omega"} <= set(terms)
    assert len(terms) == 32
