"""Providers differ in how they stream Chat Completions. Each way is relayed as it is and stored rightly."""

import pytest

from tests.support.replies import Raw
from tests.support.sse import DONE, event, read_events

USAGE = {"prompt_tokens": 40, "completion_tokens": 2}
SIGNATURE = {"google": {"thought_signature": "c2ln"}}


def chunk(delta=None, finish=None, index=0, choice=None, **fields):
    choices = [{"index": index, "delta": delta or {}, "finish_reason": finish, **(choice or {})}]
    return event({"id": "c1", "object": "chat.completion.chunk", "choices": choices, **fields})


def call(id, name, arguments, **fields):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}, **fields}


def calls(*deltas):
    return chunk({"tool_calls": list(deltas)})


def more(arguments, **fields):
    return calls({"function": {"arguments": arguments}, **fields})


def detail(kind, **fields):
    return {"type": f"reasoning.{kind}", "index": 0, **fields}


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


HELLO = [chunk({"role": "assistant", "content": "Hel"}), chunk({"content": "lo"})]
END = [chunk(finish="stop"), DONE]
TWO_CALLS = {"tool_calls": [call("a", "f", '{"x":1}'), call("b", "g", "{}")]}

MESSAGES = {
    "comments": ([b": PROCESSING\n\n", HELLO[0], b": PROCESSING\n\n", HELLO[1], *END], {"content": "Hello"}),
    "crlf": ([piece.replace(b"\n", b"\r\n") for piece in HELLO + END], {"content": "Hello"}),
    "no space after data": ([p.replace(b"data: ", b"data:") for p in HELLO + END], {"content": "Hello"}),
    "data on two lines": (
        [HELLO[0], HELLO[1].replace(b' "choices"', b'\ndata: "choices"'), *END],
        {"content": "Hello"},
    ),
    "no done": ([*HELLO, END[0]], {"content": "Hello"}),
    "no finish reason": ([*HELLO, DONE], {"content": "Hello"}),
    "no blank line at the end": ([*HELLO, END[0], DONE.strip()], {"content": "Hello"}),
    "filter results first": (
        [event({"id": "", "choices": [], "prompt_filter_results": []}), *HELLO, *END],
        {"content": "Hello"},
    ),
    "role and nulls in every chunk": (
        [*(chunk({"role": "assistant", "content": t, "tool_calls": None}) for t in ("a", None, "b")), *END],
        {"content": "ab"},
    ),
    "several choices": (
        [chunk({"content": "No"}, index=1), *HELLO, chunk({"content": "pe"}, "stop", index=1), *END],
        {"content": "Hello"},
    ),
    "refusal": ([chunk({"refusal": "I can"}), chunk({"refusal": "not"}), *END], {"refusal": "I cannot"}),
    "interleaved calls": (
        [
            calls(call("a", "f", '{"x"', index=0), call("b", "g", "{", index=1)),
            more(":1}", index=0),
            more("}", index=1),
            *END,
        ],
        TWO_CALLS,
    ),
    "calls without an index": (
        [calls(call("a", "f", '{"x"')), more(":1}"), calls(call("b", "g", "{}")), *END],
        TWO_CALLS,
    ),
    "every call at index 0": (
        [
            calls(call("a", "f", '{"x":1}', index=0)),
            calls(call("b", "g", "{", index=0)),
            more("}", index=0),
            *END,
        ],
        TWO_CALLS,
    ),
    "id and name repeated": (
        [calls(call("a", "f", "{", index=0)), calls(call("a", "f", "}", index=0)), *END],
        {"tool_calls": [call("a", "f", "{}")]},
    ),
    "signature in a delta of its own": (
        [calls(call("a", "f", "{}")), calls({"extra_content": SIGNATURE}), *END],
        {"tool_calls": [call("a", "f", "{}", extra_content=SIGNATURE)]},
    ),
    "arguments that are not json": (
        [calls(call("a", "f", '{"x": ', index=0)), chunk(finish="length"), DONE],
        {"tool_calls": [call("a", "f", '{"x": ')]},
    ),
    "legacy function call": (
        [
            chunk({"function_call": {"name": "f", "arguments": "{"}}),
            chunk({"function_call": {"arguments": "}"}}),
            *END,
        ],
        {"function_call": {"name": "f", "arguments": "{}"}},
    ),
    "reasoning details": (
        [
            chunk({"reasoning": "Let ", "reasoning_details": [detail("text", text="Let ")]}),
            chunk({"reasoning": "me", "reasoning_details": [detail("text", text="me", signature="s")]}),
            chunk({"reasoning_details": [detail("encrypted", data="AAA")]}),
            chunk({"reasoning_details": [detail("encrypted", data="BBB")]}),
            *HELLO,
            *END,
        ],
        {
            "content": "Hello",
            "reasoning": "Let me",
            "reasoning_details": [
                detail("text", text="Let me", signature="s"),
                detail("encrypted", data="AAA"),
                detail("encrypted", data="BBB"),
            ],
        },
    ),
}


@pytest.mark.parametrize("quirk", MESSAGES)
def test_the_stream_is_relayed_unchanged_and_stored_as_its_message(converse, quirk):
    pieces, expected = MESSAGES[quirk]
    chat = converse(stream=True)
    chat.model.script(Raw(pieces))

    assert chat.post().content == b"".join(pieces)

    stored = {name: value for name, value in chat.stored()[-1].items() if value}
    assert stored == {"role": "assistant"} | expected


def test_thinking_streamed_as_content_parts_is_kept_apart_from_the_text(converse):
    chat = converse(stream=True)
    chat.model.script(Raw([*(chunk({"content": [thinking(t)]}) for t in ("Let ", "me")), *HELLO, *END]))

    chat.post()

    parts = chat.messages()[-1]["parts"]
    assert [(part["kind"], part["text"]) for part in parts] == [("reasoning", "Let me"), ("text", "Hello")]


USAGES = {
    "on the last chunk": [chunk(finish="stop", usage=USAGE)],
    "in x_groq": [chunk(finish="stop", x_groq={"usage": USAGE})],
    "in the choice": [chunk(finish="stop", choice={"usage": USAGE})],
    "cumulative": [chunk(usage=USAGE | {"completion_tokens": 1}), chunk(finish="stop", usage=USAGE)],
    "null afterwards": [chunk(usage=USAGE), chunk(finish="stop", usage=None)],
}


@pytest.mark.parametrize("place", USAGES)
def test_usage_is_found_wherever_the_provider_puts_it(converse, place):
    chat = converse(stream=True)
    chat.model.script(Raw([*HELLO, *USAGES[place], DONE]))

    events = read_events(chat.post().content)

    assert events[-1]["choices"][0]["finish_reason"] == "stop"
    assert chat.usage()["used_tokens"] == 42


def test_deepseeks_cache_hits_count_as_cached_tokens(converse):
    chat = converse(stream=True)
    chat.model.script(
        Raw([*HELLO, chunk(finish="stop", usage=USAGE | {"prompt_cache_hit_tokens": 32}), DONE])
    )

    chat.post()

    assert chat.usage()["cached_tokens"] == 32


@pytest.mark.parametrize(
    "ending",
    [chunk(finish="error"), chunk(error={"message": "Token limit reached"})],
    ids=["finish reason", "error field"],
)
def test_a_stream_that_fails_before_its_done_stores_nothing(converse, ending):
    chat = converse(stream=True)
    chat.say()
    chat.model.script(Raw([*HELLO, ending, DONE]))

    assert ending in chat.post().content
    assert len(chat.messages()) == 2
