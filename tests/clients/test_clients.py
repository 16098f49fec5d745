"""SDKs and agent frameworks work through Cutline with nothing changed but their base URL."""

import json
import os

import pytest

from tests.clients.adapters import CLIENTS, INSTRUCTIONS, lookup
from tests.support.checks import ok
from tests.support.environment import LOOPBACK
from tests.support.replies import Call, Say


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """No key, address or tracing switch of the developer's reaches a client."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "LANGCHAIN_", "LANGSMITH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("no_proxy", LOOPBACK)


def act(request):
    """Look two things up, then answer: through the output tool, where the client offers one."""
    answer = f"Answer [a{request.turns[-1]}]"
    if request.entries[-1].role == "user":
        return Say(calls=[Call(), Call(arguments={"query": "tide"})], reasoning="Look it up")
    if "final_result" in json.dumps(request.body["tools"]):
        return Say(calls=[Call("final_result", {"answer": answer})], reasoning="Now answer")
    if "JSON" in " ".join(request.instructions):
        answer = json.dumps({"answer": answer})
    return Say(answer, reasoning="Now answer")


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_streamed_chat_with_tools_goes_through_a_cut_a_compaction_and_an_undo(
    converse, upstream, summarizer, client
):
    chat = converse(model=upstream.model(default=act, signed=True))
    chat.summarize_with(summarizer, keep_turns=2, step_turns=3)

    def conversations():
        return ok(chat.server.http.get(f"{chat.workspace_path}/conversations"))["data"]

    async with CLIENTS[client](f"{chat.server.url}/w/{chat.workspace}/a/bot", chat.model.name) as ask:

        async def take_turn(turn):
            assert await ask(f"[q{turn}] Question") == f"Answer [a{turn}]"
            [conversation] = conversations()
            assert (conversation["agent"], conversation["turns"]) == ("bot", turn)
            chat.id = conversation["id"]
            chat.settle()
            return chat.model.last.summarized, chat.model.last.turns

        for turn in range(1, 6):
            assert await take_turn(turn) == ([], list(range(1, turn + 1)))
        # Where exchanges end on a call, only this request shows that turn 5 was over, and starts the summary.
        assert await take_turn(6) in [([1, 2, 3], [4, 5, 6]), ([], [1, 2, 3, 4, 5, 6])]
        assert chat.boundary()["hidden_turns"] == 3
        chat.compact(keep_turns=1)
        assert await take_turn(7) == ([1, 2, 3, 4, 5], [6, 7])
        chat.undo()
        assert await take_turn(8) == ([1, 2, 3], [4, 5, 6, 7, 8])

    sent = chat.model.last
    assert chat.model.refused == []
    assert all(request.body["stream"] for request in chat.model.requests)
    assert sent.instructions[0].startswith(INSTRUCTIONS)
    assert [part.text for part in sent.parts("result")][-2:] == [lookup("weather"), lookup("tide")]
    assert chat.usage()["prompt_tokens"] == sent.tokens
    assert chat.get("/export")["branches"] == []
