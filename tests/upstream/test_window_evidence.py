"""A figure in an overflow error counts as the window only where other evidence bears it out."""

import json

import pytest

from app.core.window import Refusal, stated_limit
from app.upstream.overflow import overflow_in
from tests.window.refusals import openai

WINDOW = 20_000
# The first three are from Ollama Cloud, vLLM and MiniMax. The rest are made up.
MISLEADING = [
    "prompt too long; exceeded max context length by {over} tokens",
    "Input length ({size}) exceeds model's maximum context length ({window}).",
    "invalid params, context window exceeds limit (2013)",
    "maximum context length exceeded: got {size} tokens",
    "context window exceeded, max overshoot {over} tokens",
    "The prompt has {size} tokens, {over} over the context limit",
    "The prompt has {size} tokens and exceeds the context limit ({over} extra)",
    "Context length exceeded (limit error 40001)",
    "Prompt size: {size} tokens. That exceeds the context window.",
    "input of {size} tokens exceeds the context window, which holds at most {window}",
]


def refusal(message, sent, request=None, cap=0):
    overflow = overflow_in(400, openai(message).encode(), json.dumps(request).encode())
    return Refusal(overflow, sent, cap)


@pytest.mark.parametrize("wording", MISLEADING)
def test_no_size_excess_or_code_is_taken_for_the_window(wording):
    for size in (20_037, 21_411, 33_333, 47_123, 190_007):
        for error in (0.8, 1, 1.3):
            message = wording.format(size=size, over=size - WINDOW, window=WINDOW)
            found = stated_limit([refusal(message, size * error)])
            assert found == (WINDOW if "{window}" in wording else None), message


def test_a_round_figure_far_below_the_request_counts_once_a_smaller_request_meets_it_again():
    message = "Input tokens exceed the configured limit of 4000 tokens."

    assert stated_limit([refusal(message, 5000)]) == 4000
    assert stated_limit([refusal(message, 50_000)]) is None
    assert stated_limit([refusal(message, 50_000), refusal(message, 22_000)]) == 4000


def test_a_figure_that_changes_with_the_request_is_no_limit():
    first, second = (
        refusal(f"maximum context length exceeded: {size} tokens", size) for size in (64_000, 32_000)
    )
    assert stated_limit([first, second]) is None


def test_a_limit_below_what_the_model_took_before_needs_a_second_refusal():
    met = refusal("prompt is too long: 9000 tokens > 4096 maximum", 9000)

    assert stated_limit([met], accepted=8000) is None
    assert stated_limit([met, met], accepted=8000) == 4096


def test_a_limit_that_the_request_was_nowhere_near_explains_nothing():
    assert stated_limit([refusal("The maximum context length is 200000 tokens", 5000)]) is None


def test_an_odd_limit_counts_beside_the_size_that_passed_it():
    message = (
        "maximum context length is 12345 tokens. However, you requested 256 output tokens and your prompt"
    )
    assert (
        stated_limit([refusal(f"{message} contains at least 12090 input tokens", 15_000, cap=256)]) == 12345
    )


SAID = "maximum context length is 4000 tokens"


@pytest.mark.parametrize("quote", "'\"`")
def test_an_option_that_the_error_quotes_back_is_no_overflow(quote):
    error = openai(f"Invalid value: {quote}{SAID}{quote}. Supported values are 'low' and 'high'.").encode()
    assert overflow_in(400, error, json.dumps({"reasoning_effort": SAID}).encode()) is None


@pytest.mark.parametrize(
    "spelled", [SAID, SAID.replace("4", "\\u0034"), "Maximum_Context\\nLength is 4,000 tokens"]
)
def test_a_figure_from_the_callers_own_text_is_no_limit_but_the_overflow_may_be_real(spelled):
    request = b'{"messages": [{"role": "user", "content": "Why: %b?"}]}' % spelled.encode()
    assert overflow_in(400, openai(f"This model's {SAID}").encode(), request).limits == ()


def test_the_same_digits_elsewhere_in_the_request_change_nothing():
    request = {"max_tokens": 4000, "messages": [{"role": "user", "content": "Port 4000, maximum load"}]}
    assert stated_limit([refusal(SAID, 5000, request)]) == 4000
