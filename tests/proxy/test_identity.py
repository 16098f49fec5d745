"""Which conversation a request with no id belongs to."""

import pytest

from tests.support.marks import on_both_databases, streamed_or_not


@on_both_databases
@streamed_or_not
def test_a_request_that_extends_the_latest_reply_continues_its_conversation(converse, api, stream):
    chat = converse(api, id=None, stream=stream)
    ids = set()
    for minute in range(3):
        chat.instructions = f"The time is 12:0{minute}."
        chat.say(calls=minute)
        ids.add(chat.id)

    assert len(ids) == 1
    assert chat.get()["turns"] == 3


def test_a_reply_trimmed_of_white_space_still_continues_it(converse, api):
    chat = converse(api, id=None)
    chat.say(reply="\n\nHello there. \n")
    first_id = chat.id
    chat.transcript[-1] = {"role": "assistant", "content": "Hello there."}

    chat.talk(2)

    assert (chat.id, chat.get()["turns"]) == (first_id, 3)


@on_both_databases
@pytest.mark.parametrize("template", ["<context>Page 4</context>\n\n{}", "{}\n\nSources: page 4"])
def test_text_retrieved_for_one_request_only_does_not_split_it(converse, api, template):
    chat = converse(api, id=None)
    chat.policy(keep_turns=2)
    ids = set()
    for turn in range(1, 6):
        question = f"[q{turn}] What does the report say?"
        sent = chat.say(template.format(question), marked=False).sent
        chat.transcript[-2] = chat.wire.user(question)
        ids.add(chat.id)

    assert len(ids) == 1
    assert sent.turns == [3, 4, 5]
    assert sent.messages[:-1] == chat.transcript[4:-2]
    assert chat.get()["turns"] == 5


@pytest.mark.parametrize("field", ["user", "safety_identifier"])
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_another_end_user_starts_another_conversation(converse, api, field):
    chat = converse(api, id=None, body={field: "ann"})
    chat.say()
    anns = chat.id
    chat.say()
    assert chat.id == anns

    chat.body[field] = "bob"
    chat.say()

    assert chat.id != anns


@pytest.mark.parametrize("scope", ["workspace", "agent"])
def test_another_scope_starts_another_conversation(converse, scope):
    chat = converse(id=None, agent="first")
    chat.talk(2)
    chat.compact()
    setattr(chat, scope, getattr(chat, scope) + "-other")

    sent = chat.say().sent

    assert sent.turns == [1, 2, 3]
    assert chat.get("/compactions")["data"] == []


@on_both_databases
def test_two_chats_with_the_same_first_exchange_stay_apart(converse, api, summarizer):
    cats, dogs = (converse(api, id=None, instructions="Be brief.") for _ in range(2))
    cats.summarize_with(summarizer)
    cats.say()
    dogs.say()
    for _ in range(2):
        cats.say("cats")
        dogs.say("dogs")

    cats.compact()
    cats_sent, dogs_sent = cats.say("cats").sent, dogs.say("dogs").sent

    assert cats.id != dogs.id
    assert (cats_sent.summarized, cats_sent.turns) == ([1, 2, 3], [4])
    assert (dogs_sent.summarized, dogs_sent.turns) == ([], [1, 2, 3, 4])
    assert "dogs" not in summarizer.last.text
    assert (cats.stored(), dogs.stored()) == (cats.transcript, dogs.transcript)


def test_the_same_reply_to_another_question_does_not_merge_two_chats(converse, api):
    first, second = converse(api, id=None), converse(api, id=None)
    first.say("Book a flight", reply="Sure.")
    second.transcript = [second.wire.user("Cancel my order"), *first.transcript[1:]]

    second.say()

    assert second.id != first.id
    assert first.stored() == first.transcript


@on_both_databases
def test_an_edit_starts_a_conversation_that_reuses_the_cut_and_its_summary(converse, api, summarizer):
    chat = converse(api, id=None)
    chat.summarize_with(summarizer)
    chat.talk(5)
    chat.compact(keep_turns=2)
    original, said = chat.id, list(chat.transcript)

    chat.rewind(4)
    edited = chat.say("Edited").sent
    following = chat.say().sent

    assert chat.id != original
    assert (edited.summarized, edited.turns) == ([1, 2, 3], [4, 5])
    assert following.extends(edited)
    assert len(summarizer.requests) == 1
    assert chat.stored() == chat.transcript
    assert converse(api, id=original).stored() == said


def test_a_regeneration_reuses_the_running_summary(converse, api, summarizer):
    chat = converse(api, id=None)
    chat.summarize_with(summarizer, keep_turns=1)
    chat.talk(3)
    chat.settle()
    first_try = chat.say().sent

    chat.rewind(3)
    second_try = chat.say(reply="Another answer").sent

    assert first_try.summarized == [1, 2]
    assert second_try.messages == first_try.messages


def test_an_edit_above_the_cut_reuses_nothing(converse, api, summarizer):
    chat = converse(api, id=None)
    chat.summarize_with(summarizer)
    chat.talk(4)
    chat.compact(keep_turns=1)
    chat.transcript[2] = chat.wire.user("[q2] Edited")

    sent = chat.say().sent

    assert (sent.summarized, sent.turns) == ([], [1, 2, 3, 4, 5])


@on_both_databases
def test_a_compacted_chat_is_recognised_after_a_restart(converse, start_server, summarizer):
    server = start_server()
    chats = [converse(api, server=server, id=None) for api in ("chat", "responses", "messages")]
    before = []
    for chat in chats:
        chat.summarize_with(summarizer)
        chat.talk(4, calls=1)
        chat.compact(keep_turns=1)
        before.append((chat.id, chat.say().sent))

    server.restart()

    for chat, (id, earlier) in zip(chats, before, strict=True):
        sent = chat.say().sent
        assert (chat.id, sent.summarized, sent.turns) == (id, [1, 2, 3], [4, 5, 6])
        assert sent.extends(earlier)
    assert len(summarizer.requests) == len(chats)


def test_an_edit_is_not_taken_for_another_chat_whose_opener_holds_the_same_words(converse):
    short, long = converse(id=None), converse(id=None)
    short.say("hi", marked=False, reply="Hello")
    short.say()
    long.say("hi, my locker code is 4471", marked=False, reply="Hello")

    short.rewind(1)
    short.say("Edited")

    assert short.id != long.id
    assert long.stored() == long.transcript


@pytest.mark.parametrize(("kept", "keep_turns"), [(3, 2), (1, None)])
def test_an_edit_keeps_the_conversations_policy_but_a_shared_opener_does_not(converse, kept, keep_turns):
    chat = converse(id=None)
    chat.talk(4)
    chat.rest("PATCH", "/policy", {"keep_turns": 2})

    chat.rewind(kept)
    sent = chat.say("Edited").sent

    assert chat.get("/policy")["keep_turns"]["value"] == keep_turns
    assert sent.turns == ([2, 3, 4] if keep_turns else [1, 2])
