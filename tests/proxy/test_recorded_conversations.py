"""Recorded chats and agent runs replay under each strategy, and no cut makes a valid request invalid."""

import json

import pytest

from tests.support.marks import each_strategy
from tests.support.recordings import recordings
from tests.support.upstream import json_reply


def replay(chat, messages):
    """Ask for each recorded reply in order, and check that what is sent ends with the current turn."""
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    for index in replies:
        choice = {"index": 0, "message": messages[index], "finish_reason": "stop"}
        chat.model.script(json_reply({"object": "chat.completion", "choices": [choice]}))
        sent = chat.send(messages[len(chat.transcript) : index]).sent

        turn_start = max(i for i in range(index) if messages[i]["role"] == "user")
        assert sent.messages[turn_start - index :] == messages[turn_start:index]


@each_strategy
@pytest.mark.parametrize("path", recordings("conversations/*.jsonl"))
def test_recorded_conversations_replay(converse, upstream, path, strategy):
    summarizer = upstream.summarizer(default="The chat so far.")
    for number, line in enumerate(path.read_bytes().splitlines()):
        recording = json.loads(line)
        tools = {"tools": recording["tools"]} if recording.get("tools") else {}
        chat = converse(id=None, agent=f"recording-{number}", body=tools)
        chat.policy(strategy=strategy, summarizer_model=summarizer.name, keep_turns=1)

        replay(chat, recording["messages"])
        chat.settle()

        assert chat.model.refused == []
        assert chat.stored() == [message for message in chat.transcript if message["role"] != "system"]
        turns = chat.get()["turns"]
        assert turns == sum(message["role"] == "user" for message in chat.transcript)
        # A recording that ends on a call leaves its last turn current, which `keep_turns` does not count.
        kept = 1 + (strategy == "keep_opening") + bool(chat.transcript[-1].get("tool_calls"))
        assert (chat.boundary() or {"hidden_turns": 0})["hidden_turns"] == max(0, turns - kept)
