"""What is stored: each message once, exactly, whether the client resends its history or appends to it."""

import json

import pytest

from tests.support.checks import failure
from tests.support.marks import full_or_append, on_both_databases, streamed_or_not
from tests.support.replies import Error, Raw, Say

AWKWARD = (
    "nul\x00 line\u2028break lone\ud83d 🎉 100% snake_case 'single' \"double\" \\u0000 <script>x</script>"
)


@on_both_databases
@full_or_append
def test_the_history_is_what_the_client_and_the_model_said(converse, api, history):
    chat = converse(api, history=history, instructions="Be brief.")
    chat.say()
    chat.say(calls=2, rounds=2, reply=Say("Done", reasoning="Both agree."))

    sent = chat.say().sent

    assert chat.stored() == chat.transcript
    assert sent.messages[-len(chat.transcript) + 1 :] == chat.transcript[:-1]
    assert chat.get()["turns"] == 3
    assert chat.get("/export")["branches"] == []


@on_both_databases
def test_a_retry_and_repeated_words_are_each_stored_once(converse, api):
    chat = converse(api)
    chat.model.default = "Go on?"
    chat.talk(2, "yes", marked=False)
    chat.model.script(Error(503))
    assert chat.post([chat.wire.user("yes")]).status_code == 503

    chat.say("yes", marked=False)

    assert chat.read(chat.stored()).texts() == ["yes", "Go on?"] * 3
    assert [row["turn"] for row in chat.messages()] == [1, 1, 2, 2, 3, 3]
    assert chat.get("/export")["branches"] == []


def test_a_history_that_began_elsewhere_is_stored_whole(converse, api):
    chat = converse(api)
    chat.talk(3, calls=1)
    chat.id = "moved"

    chat.say()

    assert chat.stored() == chat.transcript


def test_append_keeps_the_last_instructions_in_force(converse, api):
    chat = converse(api, history="append")
    seen = []
    for instructions in ["Be brief.", None, "Be kind.", None]:
        chat.instructions = instructions
        seen.append(chat.say().sent.instructions)

    assert seen == [["Be brief."], ["Be brief."], ["Be kind."], ["Be kind."]]


def test_a_client_can_change_between_full_and_append(converse, api):
    chat = converse(api, stream=True)
    for history in ["full", "append", "full", "append"]:
        chat.history = history
        sent = chat.say(calls=1).sent

    assert sent.turns == [1, 2, 3, 4]
    assert chat.get("/export")["branches"] == []


def as_one_part(message):
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]


def with_cache_mark(message):
    as_one_part(message)
    for part in message["content"] or []:
        if part["type"] != "thinking":
            part["cache_control"] = {"type": "ephemeral"}


def with_null_fields(message):
    for name in ("refusal", "audio", "tool_calls", "function_call"):
        message.setdefault(name, None)


def without_reasoning(message):
    message.pop("reasoning_content", None)


def with_empty_content(message):
    message["content"] = message["content"] or ""


def with_respaced_arguments(message):
    for function in (call["function"] for call in message.get("tool_calls", [])):
        function["arguments"] = json.dumps(json.loads(function["arguments"]), indent=1)


@pytest.mark.parametrize(
    ("api", "rewrite"),
    [
        ("chat", as_one_part),
        ("chat", with_cache_mark),
        ("chat", with_null_fields),
        ("chat", without_reasoning),
        ("chat", with_empty_content),
        ("chat", with_respaced_arguments),
        ("messages", as_one_part),
        ("messages", with_cache_mark),
    ],
)
def test_resent_history_is_matched_by_meaning_and_sent_as_the_client_wrote_it(converse, api, rewrite):
    chat = converse(api, id=None)
    chat.say(calls=1, reply=Say("Sunny today", reasoning="The tool says so."))
    first_id, stored = chat.id, chat.messages()
    for message in chat.transcript:
        rewrite(message)

    sent = chat.say().sent

    assert sent.messages == chat.transcript[:-1]
    assert chat.id == first_id
    assert chat.messages()[:4] == stored


def test_response_items_are_matched_without_their_ids(converse):
    chat = converse("responses", id=None)
    chat.say(calls=1, reply=Say("Sunny today", reasoning="The tool says so."))
    first_id = chat.id
    question, call, output, _reasoning, _answer = chat.transcript
    call = {name: call[name] for name in ("type", "call_id", "name", "arguments")}
    chat.transcript = [question, call, output, {"role": "assistant", "content": "Sunny today"}]

    sent = chat.say().sent

    assert sent.messages == chat.transcript[:-1]
    assert (chat.id, chat.get()["turns"]) == (first_id, 2)


@on_both_databases
@streamed_or_not
def test_awkward_text_is_relayed_and_stored_exactly(converse, api, stream, summarizer):
    chat = converse(api, stream=stream, history="append", instructions=AWKWARD)
    chat.summarize_with(summarizer)
    chat.say(AWKWARD, marked=False, calls=1, output=AWKWARD, reply=AWKWARD)

    sent = chat.say().sent

    assert chat.read(chat.transcript).text.count(AWKWARD) == 3
    assert sent.text.count(AWKWARD) == 4
    assert chat.read(chat.stored()).text.count(AWKWARD) == 3
    assert chat.read(chat.get("/export")["messages"][-6:]).text.count(AWKWARD) == 3
    assert len(chat.messages(q="<script>")) >= 2
    assert chat.get()["title"].startswith("nul")

    summarizer.script(AWKWARD)
    assert chat.compact(focus=AWKWARD)["status"] == "done"
    assert chat.say().sent.text.count(AWKWARD) == 2


def test_a_character_split_between_network_chunks_is_stored_whole(converse, api):
    chat = converse(api, stream=True)
    reply = chat.wire.render({"model": chat.model.name}, Say("é世🎉\u2028!"), None)
    stream = b"".join(chat.wire.stream({}, reply))
    chat.model.script(Raw([stream[index : index + 1] for index in range(len(stream))]))

    assert chat.post().content == stream
    assert chat.read(chat.stored()).texts("assistant") == ["é世🎉\u2028!"]


def test_a_conversation_stays_in_the_api_that_it_began_in(converse):
    chat = converse("chat")
    chat.say()

    failure(converse("responses").post(), 409, "api_mismatch")

    assert chat.stored() == chat.transcript
