"""The overflow matcher tells an overflow from other errors, and finds the limit that it states."""

import json

import pytest

from app.upstream.overflow import error_text, overflow_in
from tests.window.refusals import NOT_OVERFLOWS, OTHER_OVERFLOWS, STATING_THE_LIMIT, openai

LIMIT, SIZE = 4096, 6400
each_figure = pytest.mark.parametrize(
    ("limit", "size"), [(LIMIT, SIZE), (128_000, 128_001), (1_048_576, 2**21)]
)


def matched(status, body, limit=LIMIT, size=SIZE):
    return overflow_in(status, body.replace("LIMIT", str(limit)).replace("SIZE", str(size)).encode())


@each_figure
@pytest.mark.parametrize("style", STATING_THE_LIMIT)
def test_a_stated_limit_is_found_among_the_other_figures(style, limit, size):
    assert matched(*STATING_THE_LIMIT[style], limit, size).limits[0] == limit


@pytest.mark.parametrize("style", OTHER_OVERFLOWS)
def test_other_wordings_are_overflows_with_a_limit_only_if_they_state_one(style):
    status, body = OTHER_OVERFLOWS[style]
    assert matched(status, body).limits[:1] == ((LIMIT,) if "LIMIT" in body else ())


@each_figure
@pytest.mark.parametrize("style", NOT_OVERFLOWS)
def test_rates_quotas_and_single_parameters_are_not_overflows(style, limit, size):
    assert matched(*NOT_OVERFLOWS[style], limit, size) is None


@pytest.mark.parametrize("status", [401, 402, 403, 404, 408, 429, 503, 504])
def test_some_statuses_are_never_overflows_whatever_the_words(status):
    assert matched(status, STATING_THE_LIMIT["openai"][1]) is None


def test_a_server_error_counts_only_if_it_speaks_of_the_window_or_of_tokens():
    assert matched(400, openai("The conversation is too long"))
    assert matched(500, openai("The conversation is too long")) is None
    assert matched(500, openai("The conversation has too many tokens"))
    assert matched(500, openai("The conversation exceeds the context window"))


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("This model's maximum context length is 1,048,576 tokens", 1_048_576),
        ("This model's maximum context length is 128 tokens", 128),
        ("This model's maximum context length is 127 tokens", None),
        ("The conversation is too long: at most 1000 messages", None),
    ],
)
def test_only_a_figure_that_can_be_a_window_is_a_limit(message, limit):
    assert matched(400, openai(message)).limits == ((limit,) if limit else ())


@pytest.mark.parametrize(
    "body", [b"", b"null", b"{}", b"\xff\xfe", b"[" * 100_000, b"<h1>Bad Gateway</h1>"], ids=len
)
def test_a_body_that_says_nothing_is_not_an_overflow(body):
    assert overflow_in(400, body) is None


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ({"error": {"message": "Too long", "code": "overflow", "param": None}}, "Too long | overflow"),
        ([{"error": {"details": ["One", "Two"]}}], "One | Two"),
        ({"error": "Too long", "n_ctx": 4096, "retry": False, "load": 0.5}, "Too long | n_ctx: 4096"),
        ({"object": "response", "model": "long-context", "error": {"message": "Failed"}}, "Failed"),
        ("cut \ud83c", "cut \ud83c"),
    ],
    ids=["envelope", "lists", "figures", "failed-response", "lone-surrogate"],
)
def test_the_text_of_an_error_is_its_words_and_its_named_figures(body, text):
    assert error_text(json.dumps(body).encode()) == text


@pytest.mark.parametrize(
    "echo", ["input", "body", "request", "instructions", "messages", "tools", "output", "metadata"]
)
def test_an_echo_of_the_request_is_no_part_of_the_error(echo):
    body = json.dumps({"detail": [{"msg": "Field required", echo: "The context length exceeded"}]}).encode()

    assert error_text(body) == "Field required"
    assert overflow_in(422, body) is None


def test_a_body_that_is_not_json_is_read_as_text_up_to_a_bound():
    assert error_text(b"Too long \xff") == "Too long \ufffd"
    assert error_text(b"x" * 10_000) == "x" * 4000
