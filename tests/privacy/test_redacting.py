"""Redacting a text: it leaves all that is stored, and neither a client nor Cutline brings it back."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.core.redaction import MARK
from tests.privacy.words import backup, listed, secret, shown
from tests.support.checks import failure, ok
from tests.support.environment import eventually
from tests.support.marks import on_both_databases
from tests.support.replies import Call, Gate, Say
from tests.support.sse import read_events
from tests.support.transcript import filler


def redact(chat, text):
    return ok(chat.rest("POST", "/redact", {"text": text}))


@pytest.fixture
def held(request, database):
    """Return what a server shows of a chat's workspace, a backup of it, and its log."""
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    return lambda chat: shown(chat) + backup(chat.server, postgres).decode("latin-1") + chat.server.logs


@on_both_databases
@pytest.mark.parametrize("id", ["chat", None])
def test_it_leaves_all_that_is_stored_and_does_not_come_back(converse, api, id, summarizer, held):
    word = secret()
    chat = converse(api, id=id, instructions=f"The key is {word}.")
    chat.summarize_with(summarizer)
    summarizer.script(f"They pasted {word}.")
    chat.say(
        f"Use {word}", calls=[Call(arguments={"key": word})], output=f"KEY={word}", reply=f"Used {word}."
    )
    chat.talk(2)
    chat.compact(keep_turns=1, focus=word)
    assert listed(chat, q=word)
    before, first_id = [row["id"] for row in chat.messages()], chat.id

    assert redact(chat, word) == {"count": 8, "conversation_ids": [chat.id]}

    assert [row["id"] for row in chat.messages()] == before
    assert chat.get()["title"] == f"[q1] Use {MARK}"
    assert word[2:] not in held(chat)
    sent = chat.say(f"Again: {word}", reply=f"Still {word}").sent
    assert f"Again: {word}" in sent.text
    assert f"They pasted {MARK}." in sent.text
    assert (chat.id, chat.get()["turns"]) == (first_id, 4)
    assert listed(chat, q=word) == []
    assert word[2:] not in held(chat)
    assert redact(chat, word)["count"] == 0


@pytest.mark.parametrize("history", ["full", "append"])
@pytest.mark.parametrize(
    "policy",
    [{"digest": True}, {"recall_tokens": 500}, {"strategy": "keep_opening"}, {"strategy": "summarize"}],
    ids=str,
)
def test_nothing_that_cutline_adds_holds_it(converse, summarizer, history, policy):
    word, chat = secret(), converse(history=history)
    summarizer.default = lambda request: request.text[-400:]
    chat.policy(keep_turns=1, summarizer_model=summarizer.name, **policy)
    chat.say(f"The vault code is {word}")
    chat.say()
    chat.settle()
    chat.say()
    chat.settle()
    assert word in chat.say("What is the vault code?").sent.text
    chat.settle()

    redact(chat, word)

    asked = len(summarizer.requests)
    assert f"vault code is {MARK}" in chat.say("What is the vault code?").sent.text or policy == {
        "strategy": "summarize"
    }
    chat.say(f"Or was it {word}?")
    for _ in range(3):
        chat.settle()
        sent = chat.say("What is the vault code?").sent
    chat.settle()
    assert word not in sent.text + "".join(each.text for each in summarizer.requests[asked:])


def test_the_start_of_it_is_left_in_no_title_or_stub(converse):
    word, chat = secret() * 4, converse()
    chat.policy(keep_turns=1, digest=True, digest_tokens=250)
    chat.say(f"{'x' * 60} {word} {filler(600)}")
    assert word[:20] in chat.talk(2).sent.digest

    redact(chat, word)

    assert word[:8] not in chat.say().sent.text + shown(chat)


def test_a_summary_that_is_being_written_is_written_again(converse, summarizer):
    word, chat = secret(), converse()
    chat.summarize_with(summarizer)
    chat.say(word)
    summarizer.script(gate := Gate(f"It holds {word}"))
    chat.compact(wait=False)
    gate.wait()

    redact(chat, word)
    gate.release()

    chat.settle()
    assert MARK in summarizer.last.text
    assert chat.boundary()["summary"]
    assert word not in shown(chat)


@on_both_databases
def test_a_reply_under_way_is_stored_without_it(converse, held):
    word, chat = secret(), converse()
    chat.say()
    chat.model.script(gate := Gate(f"You said {word}"))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(chat.say, word)
        gate.wait()
        assert redact(chat, word)["count"] == 0
        gate.release()

    assert word in call.result().response.text
    assert word[2:] not in held(chat)


@on_both_databases
def test_copies_are_redacted_and_other_conversations_are_not(converse):
    word, chat = secret(), converse(id=None, body={"user": "u1"})
    unrelated = [converse(id="other"), converse(id=None, body={"user": "u2"})]
    unrelated[0].say(f"Elsewhere: {word}")
    for each in (chat, unrelated[1]):
        each.say(word)
        each.talk(2)
    family = [chat.id]
    for turns in (2, 1, 0):
        chat.rewind(turns)
        chat.say(f"An edit that leaves {turns}" if turns else word)
        family.append(chat.id)

    assert sorted(redact(chat, word)["conversation_ids"]) == sorted(family)

    chat.talk(2)
    for turns in (1, 0):
        chat.rewind(turns)
        chat.say(word)
    assert {row["id"] for row in listed(chat, q=word)} == {each.id for each in unrelated}
    assert len(listed(chat)) == 8


@on_both_databases
@pytest.mark.parametrize("named", ["chat", "earlier"])
def test_a_copy_under_a_new_id_is_redacted_too(converse, named):
    word, chat = secret(), converse()
    chat.say(word)
    chat.talk(2)
    earlier, under_way, later = copies = [converse(id=id) for id in ("earlier", "under-way", "later")]
    for copy in copies:
        copy.transcript = list(chat.transcript)
    earlier.say()
    under_way.model.script(gate := Gate())
    with ThreadPoolExecutor() as pool:
        call = pool.submit(under_way.say)
        gate.wait()
        redact(converse(id=named), word)
        gate.release()
    call.result()
    later.say()
    assert len(listed(chat)) == 4
    assert word not in shown(chat)


def test_a_branch_from_an_earlier_response_does_not_store_it(converse):
    word, chat = secret(), converse("responses", id=None)
    responses = [chat.say(text).response.json()["id"] for text in (word, "Two", "Three")]
    redact(chat, word)
    chat.transcript, chat.body = [], {"previous_response_id": responses[1]}
    assert chat.say(word).sent.turns == [1, 2, 4]
    assert word not in shown(chat)


def test_a_summary_that_a_fork_wrote_before_the_redaction_is_stored_without_it(converse, summarizer):
    word, chat = secret(), converse(id=None)
    chat.say(word)
    chat.talk(7, filler(200))
    summarizer.default = f"It is {word}"
    chat.summarize_with(summarizer, context_window=1000)
    chat.rewind(7)
    chat.model.script(gate := Gate())
    with ThreadPoolExecutor() as pool:
        call = pool.submit(chat.say, "An edit")
        assert word in gate.wait().text
        summarizer.default = "Nothing"
        redact(chat, word)
        gate.release()
    call.result()
    assert word not in shown(chat)


def test_replayed_arguments_stay_json(converse, api):
    chat = converse(api, stream=True, headers={"idempotency-key": "once"})
    chat.model.script(Say(calls=[Call(arguments={"card": 4111111111111111}), Call()]))
    assert chat.post().status_code == 200
    redact(chat, "4111111111111111")
    paid, other = chat.read(chat.wire.streamed_messages(read_events(chat.post().content))).parts("call")
    assert MARK in str(json.loads(paid.text))
    assert json.loads(other.text) == Call().arguments


@on_both_databases
def test_a_client_that_rewrites_its_history_goes_on_without_storing_it(converse, held):
    word, chat = secret(), converse()
    chat.say(f"<env>day 1</env> {word}")
    chat.talk(2)
    for day in (2, 3, 4):
        chat.transcript[0] = chat.wire.user(f"[q1] <env>day {day}</env> {word}")
        chat.say()
        if day == 2:
            redact(chat, word)

    assert chat.get("/export")["branches"] == []
    assert word[2:] not in held(chat)


def test_a_client_that_sends_the_redacted_form_goes_on(converse):
    word, chat = secret(), converse()
    chat.say(word)
    chat.talk(2)
    chat.compact(keep_turns=1)
    redact(chat, word)
    chat.transcript = chat.stored()

    assert chat.say().sent.turns == [3, 4]
    assert chat.get("/export")["branches"] == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("redacted_first", [False, True])
def test_a_kept_response_is_replayed_without_it(converse, api, stream, redacted_first, held):
    text, chat = f"{secret()} and {secret()}", converse(api, stream=stream)
    chat.say()
    if redacted_first:
        redact(chat, text)
    chat.headers = {"idempotency-key": "once"}
    chat.model.script(Say(f"It is {text}, yes.", [Call(arguments={"key": text})]))
    assert chat.post().status_code == 200
    redact(chat, text)

    again = chat.post()

    assert again.headers["idempotent-replayed"] == "true"
    wire = chat.wire
    reply = chat.read(
        wire.streamed_messages(read_events(again.content)) if stream else wire.reply_messages(again.json())
    )
    assert f"It is {MARK}, yes." in reply.text
    assert json.loads(reply.parts("call")[0].text) == {"key": MARK}
    assert text[2:12] not in held(chat)


@pytest.mark.parametrize("history", ["full", "append"])
def test_signed_thinking_stays_valid(converse, upstream, history):
    word = secret()
    chat = converse(
        "messages", history=history, model=upstream.model(name=f"claude-opus-5-5-{word[::-1]}", signed=True)
    )
    chat.say("Hello", reply=Say("Hi", reasoning="A greeting"))
    chat.say(word, reply=Say("Noted", reasoning=f"They said {word}"))
    chat.say(reply=Say("Fine", reasoning="Nothing new"))
    redact(chat, word)
    for text in (word, "Next", "Last"):
        chat.say(text, reply=Say("Fine", reasoning="Still nothing"))

    assert chat.model.refused == []
    assert word not in shown(chat)


@pytest.mark.parametrize("text", ["short", "  ab  \n\t ", "redacted", "x" * 10_001, 1234567, None])
def test_a_text_that_cannot_be_redacted_is_refused(converse, text):
    chat = converse()
    chat.say()
    assert failure(chat.rest("POST", "/redact", {"text": text}), 422)["param"] == "text"


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_words_stay_out_while_chats_run_on_two_replicas(start_server, converse, held):
    first = start_server()
    servers = [first, start_server(database_url=first.settings["database_url"])]
    word, erased_word, stop = secret(), secret(), threading.Event()
    chats = [converse(server=first, id=f"chat-{number}") for number in range(3)]
    leaving = converse(server=first, id="leaving", body={"user": "u1"}, history="append")
    leaving.policy(keep_turns=1, digest=True)
    leaving.say(erased_word)
    for number, chat in enumerate(chats):
        chat.say(f"Chat {number} holds {word}")

    def talk(chat):
        while not stop.is_set():
            chat.server = servers[chat.turn % 2]
            chat.say(f"Still {chat.id}")

    with ThreadPoolExecutor() as pool:
        talks = [pool.submit(talk, chat) for chat in (*chats, leaving)]
        try:
            eventually(lambda: min(chat.turn for chat in (*chats, leaving)) > 3, "the chats to get going")
            for chat in chats:
                redact(chat, word)
            assert ok(first.http.delete(f"{leaving.workspace_path}/users/u1"))["count"] == 1
            # The request that is under way was prepared before.
            clean_from = {chat: chat.turn + 1 for chat in (*chats, leaving)}
            eventually(lambda: all(chat.turn > at + 3 for chat, at in clean_from.items()), "more turns")
        finally:
            stop.set()
        [each.result() for each in talks]

    sent = "".join(request.text for chat, at in clean_from.items() for request in chat.model.requests[at:])
    assert f"holds {MARK}" in sent
    everything = sent + held(leaving) + servers[0].logs + servers[1].logs
    assert word[2:] not in everything
    assert erased_word[2:] not in everything
