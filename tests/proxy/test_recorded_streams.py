"""Streams recorded from real providers. The SDKs' own accumulators say what message each one holds."""

import random
from itertools import pairwise

import anthropic
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support.checks import failure
from tests.support.recordings import recordings
from tests.support.replies import Raw
from tests.support.sse import read_events


def split_at_random(stream, seed):
    cuts = sorted(random.Random(seed).sample(range(1, len(stream)), min(300, len(stream) // 20)))
    return [stream[start:end] for start, end in pairwise([0, *cuts, len(stream)])]


def without_blanks(value):
    if isinstance(value, list):
        return [without_blanks(item) for item in value]
    if isinstance(value, dict):
        return {key: without_blanks(item) for key, item in value.items() if item not in (None, "", [])}
    return value


def chat_essence(message):
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    calls = [
        (c["id"], c["function"]["name"], c["function"]["arguments"]) for c in message.get("tool_calls") or []
    ]
    texts = {name: message.get(name) or "" for name in ("refusal", "reasoning", "reasoning_content")}
    return texts | {"content": content, "calls": calls}


def chat_reply(stream):
    state = ChatCompletionStreamState()
    for chunk in read_events(stream):
        for delta in (choice["delta"] for choice in chunk["choices"]):
            # The SDK cannot add thinking parts to a string.
            if isinstance(delta.get("content"), list):
                delta["content"] = chat_essence(delta)["content"]
        state.handle_chunk(openai.types.chat.ChatCompletionChunk.construct(**chunk))
    return [chat_essence(state.current_completion_snapshot.choices[0].message.to_dict())]


def messages_reply(stream, upstream):
    model = upstream.model(default=Raw([stream]))
    request = {"model": model.name, "max_tokens": 1, "messages": [{"role": "user", "content": "Hi"}]}
    with (
        anthropic.Anthropic(base_url=upstream.url.removesuffix("/v1"), api_key="unused") as client,
        client.beta.messages.stream(**request) as events,
    ):
        return [{"role": "assistant", "content": events.get_final_message().to_dict()["content"]}]


def responses_reply(stream):
    return [event["item"] for event in read_events(stream) if event["type"] == "response.output_item.done"]


@pytest.mark.parametrize("path", recordings("streams/*.sse"))
def test_a_recorded_stream_is_relayed_unchanged_and_stored_as_its_message(converse, upstream, path):
    api, stream = path.name.split(".")[1], path.read_bytes()
    chat = converse(
        api, stream=True, body={"stream_options": {"include_usage": True}} if api == "chat" else {}
    )
    chat.model.script(Raw(split_at_random(stream, path.name)))

    assert chat.post().content == stream

    if any(event.get("error") for event in read_events(stream)):
        failure(chat.rest("GET"), 404)
        return
    stored = chat.stored()[1:]
    if api == "chat":
        assert [chat_essence(message) for message in stored] == chat_reply(stream)
    else:
        expected = messages_reply(stream, upstream) if api == "messages" else responses_reply(stream)
        assert without_blanks(stored) == without_blanks(expected)
    assert chat.usage()["state"] == "measured"
