"""With no policy set, a conversation with a real model outgrows its window and keeps working.

CUTLINE_TEST_LIVE_URL and CUTLINE_TEST_LIVE_MODEL name the upstream, and CUTLINE_TEST_LIVE_API_KEY its
key, if it needs one. Turns are sized by the window, so a test sends about 15 windows of prompt in all.
"""

import os
from itertools import pairwise
from typing import NamedTuple

import anthropic
import openai
import pytest

from tests.support.environment import eventually

URL = os.environ["CUTLINE_TEST_LIVE_URL"]
MODEL = os.environ["CUTLINE_TEST_LIVE_MODEL"]
API_KEY = os.environ.get("CUTLINE_TEST_LIVE_API_KEY", "unused")
TURNS = 30
REPLY_TOKENS = 16
# A turn has a word for every so many tokens of the window, so that 30 turns fill it more than twice.
WINDOW_PER_WORD = 14
CONVERSATION = "/api/v1/workspaces/default/conversations/{}"

pytestmark = pytest.mark.timeout(1800)


class Answer(NamedTuple):
    text: str
    prompt_tokens: int
    cached_tokens: int
    headers: dict

    @property
    def hidden_turns(self):
        return int(self.headers["x-context-hidden-turns"])


def openai_client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=API_KEY, max_retries=0)


def ask_chat(server, messages):
    with openai_client(server) as client:
        raw = client.chat.completions.with_raw_response.create(
            model=MODEL, messages=messages, max_tokens=REPLY_TOKENS
        )
        reply = raw.parse()
    details = reply.usage.prompt_tokens_details
    cached = details.cached_tokens if details else 0
    return Answer(reply.choices[0].message.content, reply.usage.prompt_tokens, cached, raw.headers)


def ask_responses(server, messages):
    with openai_client(server) as client:
        raw = client.responses.with_raw_response.create(
            model=MODEL, input=messages, max_output_tokens=REPLY_TOKENS, store=False
        )
        reply = raw.parse()
    details = reply.usage.input_tokens_details
    cached = details.cached_tokens if details else 0
    return Answer(reply.output_text, reply.usage.input_tokens, cached, raw.headers)


def ask_messages(server, messages):
    with anthropic.Anthropic(base_url=server.url, api_key=API_KEY, max_retries=0) as client:
        raw = client.messages.with_raw_response.create(
            model=MODEL, messages=messages, max_tokens=REPLY_TOKENS
        )
        reply = raw.parse()
    cached = reply.usage.cache_read_input_tokens or 0
    prompt = reply.usage.input_tokens + (reply.usage.cache_creation_input_tokens or 0) + cached
    text = "".join(block.text for block in reply.content if block.type == "text")
    return Answer(text, prompt, cached, raw.headers)


ASK = {"chat": ask_chat, "responses": ask_responses, "messages": ask_messages}


def note(turn, words):
    sentence = f"On day {turn} the ferry left the north pier late and came back with the mail."
    return " ".join([sentence] * max(1, words // len(sentence.split()))) + " Which day was that?"


def test_a_conversation_outgrows_the_window_with_no_error(start_server, api):
    server = start_server(URL)
    messages, answers = [], []

    def say(text):
        messages.append({"role": "user", "content": text})
        answers.append(ASK[api](server, messages))
        messages.append({"type": "message"} if api == "responses" else {})
        messages[-1] |= {"role": "assistant", "content": answers[-1].text}

    say("I will read you a harbour log. Say hello.")
    path = CONVERSATION.format(answers[0].headers["x-conversation-id"])
    window = eventually(lambda: server.http.get(f"{path}/usage").json()["context_window"], "the window")
    for turn in range(2, TURNS + 1):
        say(note(turn, window // WINDOW_PER_WORD))

    steps = list(pairwise(answers))
    cuts = [now for before, now in steps if now.hidden_turns > before.hidden_turns]
    between_cuts = [(before, now) for before, now in steps if now.hidden_turns == before.hidden_turns > 0]
    usage = server.http.get(f"{path}/usage").json()
    print(
        f"\n{api}: window {window} ({usage['context_window_source']}), {len(cuts)} cuts, "
        f"largest prompt {max(answer.prompt_tokens for answer in answers)}, {usage['totals']}"
    )

    assert server.http.get(path).json()["turns"] == TURNS
    assert all(answer.prompt_tokens + REPLY_TOKENS <= window for answer in answers)
    assert 2 <= len(cuts) < len(between_cuts)
    assert usage["totals"]["prompt_tokens"] == sum(answer.prompt_tokens for answer in answers)
    assert usage["totals"]["cached_tokens"] == sum(answer.cached_tokens for answer in answers)
    assert all(now.cached_tokens > before.prompt_tokens / 2 for before, now in between_cuts)
