"""A Chat Completions reply may hold the legacy `function_call`, with or without `tool_calls`."""

import pytest

from app.dialects import DIALECTS

CALL = {"name": "write", "arguments": '{"text": "long"}'}


@pytest.mark.parametrize("tool_calls", [0, 1])
def test_the_arguments_of_every_call_are_shortened(tool_calls):
    chat = DIALECTS["chat"]
    message = {"role": "assistant", "function_call": CALL}
    message |= {"tool_calls": [{"id": "a", "function": CALL}]} if tool_calls else {}

    shortened = chat.parse(chat.with_arguments(message, lambda part: "{}"))

    assert [part.text for part in shortened.parts] == ["{}"] * (1 + tool_calls)
