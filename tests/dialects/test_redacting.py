"""A redacted message is still one that the API accepts."""

import json

import pytest

from app.core.redaction import MARK
from app.dialects.redacting import MessageRedactor
from tests.core.test_redaction import redactor_for


def redacted(message, text):
    return json.loads(MessageRedactor(redactor_for(text).encoded).body(json.dumps(message).encode()))


def call(arguments):
    function = {"name": "assistant_function", "arguments": arguments}
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "call_123456", "type": "function", "function": function}],
    }


@pytest.mark.parametrize("text", ["assistant", "function", "content", "arguments", "123456"])
def test_the_structure_is_left_alone(text):
    assert redacted(call("{}"), text) == call("{}")


@pytest.mark.parametrize(
    ("arguments", "text", "expected"),
    [
        ('{"id": "a/b<c>def"}', "a/b<c>def", {"id": MARK}),
        ('{"url": "a\\/b\\u003cc>def"}', "a/b<c>def", {"url": MARK}),
        (
            json.dumps({"body": json.dumps({"key": 'pä"ssword'})}),
            'pä"ssword',
            {"body": '{"key": "[redacted]"}'},
        ),
        ('{"card": 41111111}', "41111111", {"note": '{"card": [redacted]}'}),
    ],
)
def test_arguments_stay_json(arguments, text, expected):
    assert json.loads(redacted(call(arguments), text)["tool_calls"][0]["function"]["arguments"]) == expected


def test_all_of_a_tools_input_counts_as_text():
    block = {
        "type": "tool_use",
        "id": "t",
        "name": "pay",
        "input": {"id": 41111111, "41111111": ["41111111", 1]},
    }
    assert redacted({"content": [block]}, "41111111")["content"] == [
        block | {"input": {"id": MARK, MARK: [MARK, 1]}}
    ]


@pytest.mark.parametrize(
    ("block", "kind"),
    [
        ({"type": "thinking", "thinking": "It is hunter22.", "signature": "abc"}, "text"),
        ({"type": "image_url", "image_url": {"url": "https://example.com/?key=hunter22"}}, "text"),
        ({"type": "image", "source": {"type": "url", "url": "https://example.com/hunter22"}}, "text"),
        ({"type": "input_image", "image_url": "https://example.com/hunter22"}, "input_text"),
    ],
)
def test_a_block_that_the_change_would_break_becomes_the_mark(block, kind):
    assert redacted({"content": [block]}, "hunter22") == {"content": [{"type": kind, "text": MARK}]}


def test_encoded_data_is_left_alone_and_a_plain_document_is_not():
    sources = [{"type": kind, "data": "AAhunter22AA"} for kind in ("base64", "text")]
    blocks = redacted({"content": [{"type": "document", "source": each} for each in sources]}, "hunter22")[
        "content"
    ]
    assert [each["source"]["data"] for each in blocks] == ["AAhunter22AA", f"AA{MARK}AA"]


def test_a_speakers_name_is_text():
    assert redacted({"role": "user", "name": "user-4711"}, "user-4711")["name"] == MARK
