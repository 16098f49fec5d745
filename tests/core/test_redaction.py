"""Finding a text by its fingerprints."""

import random

import pytest

from app.core.redaction import MARK, Redactor, encode, fingerprints_of


def redactor_for(*texts):
    known = Redactor(None)
    for text in texts:
        known = Redactor(encode([*known.fingerprints, *fingerprints_of(text, known)]))
    return known


def test_it_replaces_what_a_plain_search_would():
    chance = random.Random(1)
    for _ in range(1000):
        letters = chance.choice(["ab", "01 ", "aé長😀\ud83d"])
        text = "".join(chance.choices(letters, k=chance.randint(6, 40)))
        filler = [
            "".join(chance.choices(letters, k=chance.randint(0, 60))) for _ in range(chance.randint(1, 4))
        ]
        whole, redactor = text.join(filler), redactor_for(text)

        assert redactor.text(whole) == whole.replace(text, MARK)
        assert redactor.count == whole.count(text)


@pytest.mark.parametrize("stored", ['pä"ss\nword', 'pä"ss\r\nword', 'pä\\"ss\\nword', 'p\\u00e4\\"ss\\nword'])
def test_it_knows_line_endings_and_json_escapes(stored):
    assert redactor_for('pä"ss\nword').text(f"<{stored}>") == f"<{MARK}>"


def test_texts_that_overlap_leave_nothing_of_either():
    assert redactor_for("abcdefgh", "efghijkl").text("-abcdefghijkl-") == f"-{MARK}-"


def test_a_text_is_found_after_a_part_of_it_was_redacted():
    assert redactor_for("middle", "the middle part").text(f"the {MARK} part") == MARK


def test_fingerprints_differ_each_time_and_hold_no_text():
    first, second = (redactor_for("hunter22").encoded for _ in range(2))
    assert first != second
    assert b"hunter" not in first
