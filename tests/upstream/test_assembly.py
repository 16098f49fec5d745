"""What is put together from a stream, or read from a damaged reply."""

import json

import pytest
from anthropic.lib.streaming._beta_messages import accumulate_event

from app.dialects import DIALECTS
from app.dialects.decoding import decode_reply
from app.errors import UnreadableReply

CALL = {"type": "tool_use", "id": "toolu_1", "name": "roll", "input": {}}
TEXT = {"type": "text", "text": ""}
THINKING = {"type": "thinking", "thinking": "", "signature": ""}


def assembled(api, events):
    assembler = DIALECTS[api].assembler(False)
    for event in events:
        assembler.feed(event if isinstance(event, bytes) else json.dumps(event).encode())
    return assembler.reply()


def start(*content, **usage):
    message = {"role": "assistant", "content": list(content), "usage": {"input_tokens": 9, **usage}}
    return {"type": "message_start", "message": message}


def block(index, opening, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": opening},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index, **stop},
    ]


def delta(kind, **fields):
    return {"type": f"{kind}_delta", **fields}


def arguments(*pieces):
    return [delta("input_json", partial_json=piece) for piece in pieces]


STREAMS = {
    "content in the opening": [
        start(CALL | {"input": {"sides": 6}}),
        *block(1, TEXT, delta("text", text="Hi")),
    ],
    "incomplete block": [
        start(),
        *block(0, CALL, *arguments('{"si'), incomplete=True),
        *block(0, TEXT, delta("text", text="Instead")),
    ],
    "progress count": [start(), *block(0, THINKING, delta("thinking", thinking="Hm", estimated_tokens=50))],
    "signature twice": [start(), *block(0, THINKING, *(delta("signature", signature=each) for each in "ab"))],
    "input cut off": [start(), *block(0, CALL, *arguments('{"a": [1, 2], ', '"b": "unfini'))],
    "input in the start": [start(), *block(0, CALL | {"input": {"a": 1}}, *arguments(""))],
    "compaction": [
        start(),
        *block(
            0,
            {"type": "compaction", "content": None},
            *(delta("compaction", content=each, encrypted_content="x") for each in ("Draft", "Final")),
        ),
    ],
    "citations": [
        start(),
        *block(0, TEXT, *(delta("citations", citation={"type": "x", "n": n}) for n in (1, 2))),
    ],
    "unknown delta": [start(), *block(0, TEXT, delta("text", text="Hi"), delta("future", note="x"))],
}


@pytest.mark.parametrize("shape", STREAMS)
def test_a_messages_stream_is_put_together_as_the_sdk_does(shape):
    snapshot, buffers = None, {}
    for event in json.loads(json.dumps(STREAMS[shape])):
        snapshot = accumulate_event(
            event=event, current_snapshot=snapshot, json_bufs=buffers, request_headers={}
        )

    [message] = assembled("messages", STREAMS[shape]).messages

    assert message["content"] == [each.to_dict(warnings=False) for each in snapshot.content]


def test_the_rounds_of_server_tools_are_billed_together_and_only_the_last_is_the_context():
    rounds = [{"type": "message", "input_tokens": size, "output_tokens": 100} for size in (3000, 5000)]
    rounds.append({"type": "compaction", "input_tokens": 700, "output_tokens": 50})
    usage = {"input_tokens": 8000, "output_tokens": 200, "iterations": rounds}

    reply = assembled("messages", [start(), {"type": "message_delta", "delta": {}, "usage": usage}])

    assert (reply.usage.prompt, reply.usage.completion, reply.usage.context) == (8000, 200, 5100)


def item(name):
    return {"type": "function_call", "id": name, "call_id": name, "name": "f", "arguments": "{}"}


def finished(index, name, **fields):
    return {"type": "response.output_item.done", "output_index": index, "item": item(name) | fields}


def completed(*names):
    return {"type": "response.completed", "response": {"output": [item(name) for name in names]}}


def test_responses_items_that_finish_out_of_order_are_kept_in_order():
    events = [finished(2, "c"), finished(0, "a"), finished(1, "b"), completed()]
    assert assembled("responses", events).messages == [item(name) for name in "abc"]


def test_an_item_that_only_the_closing_event_holds_is_kept():
    events = [finished(1, "b", status="streamed"), completed("a", "b")]
    assert assembled("responses", events).messages == [item("a"), item("b") | {"status": "streamed"}]


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b'{"a": "cut \xe2\x82"}', "cut \ufffd"),
        (b'{"a": [-Infinity, NaN, 1e999, 0.5]}', [None, None, None, 0.5]),
        (b'{"a": "raw\ttab"}', "raw\ttab"),
        (b'\xef\xbb\xbf{"a": 1}', 1),
    ],
)
def test_a_reply_that_clients_can_read_is_read(data, value):
    assert decode_reply(data) == {"a": value}


def test_a_stream_with_a_broken_event_gives_no_reply_and_one_with_a_keep_alive_does(api):
    whole = {"chat": [{"choices": [{"delta": {"content": "Hi"}}]}], "messages": [start(TEXT)]}
    events = whole.get(api, [completed("a")])

    assert assembled(api, [b"ping", *events]).messages
    with pytest.raises(UnreadableReply):
        assembled(api, [b'{"choices": [{"del', *events])
