"""Edits, regenerations and side requests under one id."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.marks import on_both_databases
from tests.support.replies import Gate, Say, Tokens

TITLE_PROMPT = "Write a title for this chat"


def branch_texts(chat):
    return [chat.read(branch["messages"]).texts() for branch in chat.get("/export")["branches"]]


@on_both_databases
def test_an_edit_becomes_the_main_branch_and_the_old_one_stays_in_the_export(converse, api):
    chat = converse(api)
    chat.talk(3)
    fork = chat.messages()[1]["id"]

    chat.rewind(1)
    sent = chat.say("Edited", reply="New answer").sent

    assert sent.turns == [1, 2]
    assert chat.stored() == chat.transcript
    assert branch_texts(chat) == [["[q2] Question", "Answer [a2]", "[q3] Question", "Answer [a3]"]]
    assert chat.get("/export")["branches"][0]["parent_id"] == fork
    assert chat.get()["turns"] == 2


@on_both_databases
def test_the_main_branch_is_the_one_last_answered(converse, api):
    chat = converse(api)
    chat.talk(2)
    first_try = list(chat.transcript)
    chat.rewind(1)
    chat.say(reply="Second try")
    assert (chat.stored(), branch_texts(chat)) == (chat.transcript, [["Answer [a2]"]])

    chat.transcript = first_try
    chat.say()

    assert (chat.stored(), branch_texts(chat)) == (chat.transcript, [["Second try"]])


def test_append_continues_the_main_branch(converse, api):
    chat = converse(api)
    chat.talk(3)
    chat.rewind(1)
    chat.say("Edited")
    chat.history = "append"

    assert chat.say().sent.messages == chat.transcript[:-1]


@on_both_databases
def test_a_summary_is_sent_only_with_a_history_that_holds_all_that_it_covers(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer)
    chat.talk(4)
    chat.compact(keep_turns=1)
    original = list(chat.transcript)

    chat.transcript[2] = chat.wire.user("[q2] Edited")
    edited = chat.say().sent
    assert (edited.summarized, edited.turns) == ([], [1, 2, 3, 4, 5])
    assert chat.boundary() is None

    chat.transcript = original
    back = chat.say().sent
    assert (back.summarized, back.turns) == ([1, 2, 3], [4, 6])


def test_an_edit_below_the_cut_keeps_it(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer)
    chat.talk(4)
    chat.compact(keep_turns=2)

    chat.rewind(2)
    sent = chat.say("Edited").sent

    assert (sent.summarized, sent.turns) == ([1, 2], [3])


def test_regenerating_the_last_compacted_turn_still_sends_its_question(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer)
    chat.talk(3)
    chat.compact()

    chat.rewind(2)
    sent = chat.say().sent

    assert sent.summarized + sent.turns == [1, 2, 3]
    assert sent.turns[-1] == 3


def race(chat, title, last):
    """Both requests are in flight together, and `last` is answered last."""
    gates = {chat: Gate(Say("Hello", usage=Tokens(500, 5))), title: Gate(Say("A title", usage=Tokens(9, 2)))}
    title.transcript = []
    with ThreadPoolExecutor() as pool:
        calls = {
            chat: pool.submit(chat.say, reply=gates[chat]),
            title: pool.submit(title.say, TITLE_PROMPT, marked=False, reply=gates[title]),
        }
        for gate in gates.values():
            gate.wait()
        for client in sorted(calls, key=lambda client: client is last):
            gates[client].release()
            calls[client].result()


@on_both_databases
@pytest.mark.parametrize("title_last", [False, True], ids=["title first", "title last"])
def test_a_title_prompt_under_the_same_id_leaves_the_chat_alone(converse, api, summarizer, title_last):
    chat, title = converse(api), converse(api)
    chat.summarize_with(summarizer)

    race(chat, title, last=title if title_last else chat)
    assert chat.say().sent.turns == [1, 2]
    assert chat.stored() == chat.transcript

    chat.compact(keep_turns=1)
    boundary = chat.boundary()
    race(chat, title, last=title if title_last else chat)

    assert title.model.last.texts() == [TITLE_PROMPT]
    assert chat.stored() == chat.transcript
    assert chat.boundary() == boundary
    assert chat.usage()["used_tokens"] == 505
    assert chat.get()["model"] == chat.model.name


def test_a_side_request_does_not_replace_the_instructions_in_force(converse, api):
    chat = converse(api, history="append", instructions="Be brief.")
    chat.say()
    converse(api, instructions="You write titles.").say(TITLE_PROMPT, marked=False)

    chat.instructions = None
    sent = chat.say().sent

    assert (sent.instructions, sent.turns) == (["Be brief."], [1, 2])


def test_a_side_request_becomes_the_main_branch_once_it_is_continued(converse, api):
    chat, side = converse(api), converse(api)
    chat.talk(2)
    side.say("Another matter")
    assert chat.stored() == chat.transcript

    side.say()

    assert side.stored() == side.transcript
    assert branch_texts(side) == [chat.read(chat.transcript).texts()]
