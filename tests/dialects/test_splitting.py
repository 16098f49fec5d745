"""The quick ways of reading a request give what the plain ways would."""

import json

import pytest

from app import jsontext
from app.core.history.chain import START, chain, facts_of
from app.core.tokens import estimate
from app.dialects import DIALECTS
from app.dialects.chaining import chain_history

FIRST, LAST = {"role": "user", "content": "a [b]"}, {"role": "assistant", "content": 'c "]}'}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("messages", [[FIRST], [FIRST, LAST], [FIRST, LAST, FIRST, LAST]])
def test_one_pass_gives_what_two_do(messages, indent):
    data = json.dumps({"stop": ["["], "messages": messages, "n": [1.50]}, indent=indent).encode()
    members = jsontext.split_object(data)
    assert jsontext.split_with_items(data, "messages") == (members, jsontext.split_array(members["messages"]))


@pytest.mark.parametrize(
    "body",
    [
        {"before": [FIRST], "messages": [FIRST, LAST]},
        {"messages": [FIRST, LAST], "model": "m", "after": [LAST]},
        {"messages": []},
        {"messages": "text"},
        {"model": "m"},
        [FIRST],
    ],
)
def test_one_pass_declines_where_it_could_lose_a_member(body):
    assert jsontext.split_with_items(json.dumps(body).encode(), "messages") is None


def test_a_history_that_grows_or_changes_has_the_ids_of_one_read_afresh():
    dialect, bodies, cache = DIALECTS["chat"], [], {}
    for number in range(80):
        bodies.append(jsontext.dumps({"role": ("user", "assistant")[number % 2], "content": str(number)}))
        if number % 9 == 8:
            bodies[number // 2] = jsontext.dumps({"role": "user", "content": f"edit {number}"})
        chained = chain_history(dialect, bodies, 0, cache)
        assert chained.metas == chain(START, [facts_of(dialect.parse_encoded(body)) for body in bodies])


@pytest.mark.parametrize(
    ("unit", "tokens"), [("a", 2100), ("7", 6000), ("é", 4500), ("你", 10_000), ("😀", 20_000)]
)
def test_a_long_text_is_estimated_in_full(unit, tokens):
    assert estimate(unit * 10_000) == tokens
