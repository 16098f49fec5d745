"""The official SDK works with nothing changed but its base URL."""

import openai
import pytest

from tests.support.replies import Call, Error, Reset, Say
from tests.support.wire.chat import TOOL


@pytest.fixture
def chat(converse):
    return converse()


@pytest.fixture
def options(chat):
    base_url = f"{chat.server.url}/w/{chat.workspace}/a/default/v1"
    return {"base_url": base_url, "api_key": "sk-test", "max_retries": 0}


@pytest.fixture
def client(options):
    with openai.OpenAI(**options) as client:
        yield client


def follow_up(completion, turn):
    """The reply as a client resends it, then the tool's result or the next question."""
    message = completion.choices[0].message
    if message.tool_calls:
        return [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Sunny"}]
    assert message.content == f"Answer [a{turn}]"
    return [message, {"role": "user", "content": f"[q{turn + 1}]"}]


def assert_one_conversation_was_cut(chat):
    (conversation,) = chat.server.http.get(f"{chat.workspace_path}/conversations").json()["data"]
    assert (conversation["turns"], conversation["message_count"]) == (4, 16)
    assert chat.model.last.turns == [3, 4]


def test_a_tool_using_chat_with_no_id_streamed_and_not(chat, client):
    chat.policy(keep_turns=1)
    messages = [{"role": "user", "content": "[q1]"}]
    request = {"model": chat.model.name, "messages": messages, "tools": [TOOL]}
    for turn in range(1, 5):
        chat.model.script(Say(calls=[Call()], reasoning="Look it up."))
        messages += follow_up(client.chat.completions.create(**request), turn)
        with client.chat.completions.stream(**request) as stream:
            messages += follow_up(stream.get_final_completion(), turn)

    assert_one_conversation_was_cut(chat)


async def test_the_async_client_does_the_same(chat, options):
    chat.policy(keep_turns=1)
    messages = [{"role": "user", "content": "[q1]"}]
    request = {"model": chat.model.name, "messages": messages, "tools": [TOOL]}
    async with openai.AsyncOpenAI(**options) as client:
        for turn in range(1, 5):
            chat.model.script(Say(calls=[Call()]))
            async with client.chat.completions.stream(**request) as stream:
                messages += follow_up(await stream.get_final_completion(), turn)
            messages += follow_up(await client.chat.completions.create(**request), turn)

    assert_one_conversation_was_cut(chat)


def test_a_stream_that_is_reset_raises_and_never_says_stop(chat, client):
    chat.model.script(Reset(after=2))
    chunks = []

    with pytest.raises(openai.APIError):
        chunks.extend(
            client.chat.completions.create(model=chat.model.name, messages=[chat.question()], stream=True)
        )

    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None, None]


def test_upstream_errors_raise_the_sdks_own_exceptions(chat, client):
    chat.model.script(Error(429, "Slow down", "rate_limit_exceeded", {"x-request-id": "req_7"}))

    with pytest.raises(openai.RateLimitError) as raised:
        client.chat.completions.create(model=chat.model.name, messages=[chat.question()])

    assert (raised.value.code, raised.value.request_id) == ("rate_limit_exceeded", "req_7")


def test_the_sdks_own_retry_stores_the_turn_once(chat, client):
    chat.model.script(Error(503, headers={"retry-after-ms": "1"}))
    headers = {"x-conversation-id": chat.id, "x-history": "append"}

    client.with_options(max_retries=1).chat.completions.create(
        model=chat.model.name, messages=[chat.question()], extra_headers=headers
    )

    assert [request.status for request in chat.model.requests] == [503, 200]
    assert chat.read(chat.stored()).texts() == ["[q1] Question", "Answer [a1]"]


def test_models_and_embeddings(chat, client):
    assert chat.model.name in [model.id for model in client.models.list()]
    assert client.embeddings.create(model=chat.model.name, input="four").data[0].embedding == [4, 0.5]
