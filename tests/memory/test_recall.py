"""Hidden messages that bear on the question are quoted in the current turn."""

import json

import pytest

from tests.support.checks import ok
from tests.support.environment import unique
from tests.support.marks import each_strategy, full_or_append, on_both_databases
from tests.support.replies import Call, Say
from tests.support.transcript import count_tokens, filler

FACT = "The locker code is 4471"
QUESTION = "What was the locker code?"


@pytest.fixture
def forgetful(converse):
    """Open a chat that sends one earlier turn, and has room to recall."""

    def open_chat(api="chat", **options):
        chat = converse(api, **options)
        chat.policy(keep_turns=1, recall_tokens=300)
        return chat

    return open_chat


def move_on(chat, turns=3):
    chat.talk(turns, "Nice weather today")


@on_both_databases
@full_or_append
def test_matching_messages_are_quoted_in_order_with_turn_and_speaker(forgetful, api, history):
    chat = forgetful(api, history=history, instructions="Be brief.")
    chat.say("My locker is in the north hall")
    move_on(chat)
    chat.say("Pick a number", reply="Use 4471 as the code of your locker")
    move_on(chat)
    sent = chat.say(QUESTION).sent

    quoted = sent.recalled
    marks = ["turn 1, user", "north hall", "turn 5, assistant", "4471"]
    assert sorted(marks, key=quoted.index) == marks
    assert "Earlier history" in quoted
    assert "[q3]" not in quoted
    current = "".join(part.text for part in sent.entries[-1].parts)
    assert current.startswith(quoted)
    assert current.endswith(f"[q9] {QUESTION}")
    assert (sent.turns, sent.instructions) == ([8, 9], ["Be brief."])
    assert "tools" not in sent.body


@on_both_databases
def test_the_quotation_is_shown_with_the_reply_and_never_stored_as_said(forgetful, api):
    chat = forgetful(api)
    chat.say(FACT)
    move_on(chat)
    sent = chat.say(QUESTION).sent
    rows = chat.messages()
    [quote] = [quote for quote in rows[-1]["recalled"] if "4471" in quote["text"]]
    assert (quote["message_id"], quote["turn"], quote["speaker"]) == (rows[0]["id"], 1, "user")
    assert all(quote["text"] in sent.recalled for quote in rows[-1]["recalled"])
    assert rows[-2]["recalled"] == []

    assert chat.stored() == chat.transcript
    assert json.dumps(chat.get("/export")).count("4471") == 1
    assert [row["turn"] for row in chat.messages(q="4471")] == [1]
    assert "4471" not in chat.context().text
    assert "4471" not in chat.say("Thanks").sent.text


def test_the_quotation_stays_the_same_through_a_tool_loop(forgetful, api):
    chat = forgetful(api)
    chat.say(FACT)
    chat.say("The harbour ferry leaves at noon")
    move_on(chat)
    chat.say(QUESTION, calls=2, rounds=3, output="harbour ferry noon")
    loop = chat.model.requests[-4:]
    assert "4471" in loop[0].recalled
    assert all(request.extends(loop[0]) for request in loop)
    assert {request.recalled for request in loop} == {loop[0].recalled}


def test_with_recall_each_request_extends_the_last_up_to_the_previous_turn(forgetful, api):
    chat = forgetful(api)
    chat.policy(step_turns=5)
    chat.say(FACT)
    move_on(chat, 6)
    before, after = chat.say(QUESTION).sent, chat.say(QUESTION).sent
    assert "4471" in before.recalled
    assert after.entries[: len(before.entries) - 1] == before.entries[:-1]


def test_nothing_is_quoted_when_recall_is_off_or_nothing_hidden_matches(forgetful):
    chat = forgetful()
    chat.say(FACT, marked=False)
    assert chat.say(QUESTION, marked=False).sent.recalled == ""
    move_on(chat)
    assert chat.say("Recommend a novel", marked=False).sent.texts()[-1] == "Recommend a novel"
    chat.policy(recall_tokens=0)
    assert "4471" not in chat.say(QUESTION).sent.text


def test_a_pinned_or_opening_turn_is_not_quoted_again(forgetful):
    chat = forgetful()
    chat.policy(strategy="keep_opening")
    chat.say(FACT)
    chat.say("The old locker code was 9035")
    chat.say("The gym locker code is 1286")
    ok(chat.rest("PUT", f"/messages/{chat.messages()[2]['id']}/pin"))
    move_on(chat)
    sent = chat.say(QUESTION).sent
    assert [sent.text.count(code) for code in ("4471", "9035", "1286")] == [1, 1, 1]
    assert "1286" in sent.recalled


@on_both_databases
def test_the_best_matches_are_chosen_within_the_budget(forgetful):
    chat = forgetful()
    for number in range(20):
        chat.say(f"Some code to review: {filler(40)}")
        if number == 7:
            chat.say(f"{FACT}. {filler(40)}")
    quoted = chat.say(QUESTION).sent.recalled
    assert "4471" in quoted
    assert 150 < count_tokens(quoted) <= 330


@on_both_databases
@pytest.mark.parametrize("before", [0, 3000, 30_000])
def test_a_very_long_message_gives_its_best_passage(forgetful, before):
    chat = forgetful()
    chat.say(calls=1, output=f"{filler(before)}\n{FACT}.\n{filler(30_000 - before)}")
    move_on(chat)
    quoted = chat.say(QUESTION).sent.recalled
    assert FACT in quoted
    assert count_tokens(quoted) <= 330


@each_strategy
def test_a_request_with_recall_still_fits_the_window(converse, upstream, api, summarizer, strategy):
    chat = converse(api, model=upstream.model(window=4000))
    chat.policy(context_window=4000, recall_tokens=1500, strategy=strategy, summarizer_model=summarizer.name)
    last = chat.talk(20, f"About the locker: {filler(200)}")
    assert count_tokens(last.sent.recalled) > 700
    assert chat.say(f"About the locker: {filler(3000)}").sent.turns[-1] == 21
    assert chat.model.refused == []


@on_both_databases
def test_recall_never_crosses_a_branch_a_conversation_or_a_workspace(forgetful):
    for number, other in enumerate([forgetful(id="other"), forgetful(workspace=unique("other"))]):
        other.say("Hello")
        other.say(f"The locker code is 900{number}")
        move_on(other)
    chat = forgetful()
    chat.say("Hello")
    chat.say("The locker code is 9002")
    move_on(chat)
    chat.rewind(1)
    chat.say(FACT)
    move_on(chat)
    sent = chat.say(QUESTION).sent
    assert "4471" in sent.recalled
    assert "900" not in sent.text


@on_both_databases
def test_turns_that_a_clear_hid_are_recalled_only_once_it_is_undone(converse):
    chat = converse()
    chat.policy(recall_tokens=300)
    chat.say(FACT)
    move_on(chat)
    chat.compact()
    assert "4471" not in chat.say(QUESTION).sent.text
    chat.undo()
    chat.policy(keep_turns=1)
    assert "4471" in chat.say(QUESTION).sent.recalled


def test_a_clear_in_the_middle_of_a_tool_loop_ends_the_quotation(forgetful):
    chat = forgetful()
    chat.say(FACT)
    move_on(chat)
    chat.model.script(Say(calls=[Call(id="open")]))
    assert "4471" in chat.ask(QUESTION).sent.recalled
    chat.compact()
    assert "4471" not in chat.send(chat.wire.results([("open", "Nothing found")])).sent.text


def test_turns_that_a_compaction_summarized_are_recalled(converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer, recall_tokens=300)
    chat.say(FACT)
    move_on(chat)
    chat.compact()
    sent = chat.say(QUESTION).sent
    assert sent.summarized == [1, 2, 3, 4]
    assert "4471" in sent.recalled


@on_both_databases
def test_a_history_that_was_imported_is_recalled(forgetful):
    chat = forgetful(history="append")
    said = [FACT, "Noted", "Nice weather", "It is", "Any plans?", "None"]
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    ok(chat.rest("PUT", body={"messages": messages}), 201)
    assert "4471" in chat.say(QUESTION).sent.recalled


@on_both_databases
@pytest.mark.parametrize(
    ("fact", "question", "word"),
    [
        ("倉庫の暗証番号は4471です。", "暗証番号は何でしたか?", "暗証番号"),
        ("仓库的密码是4471,请记住。", "我之前说的密码是多少?", "密码"),
        ("We deployed 4471 containers", "How many were we deploying?", "deployed"),
        ("Der Schlüssel liegt in Fach 4471", "Wo ist der SCHLÜSSEL?", "schlüssel"),
        ("Set max_retries in src/net/client.py to 4471", "Where is max_retries?", "src/net/client.py"),
    ],
    ids=["japanese", "chinese", "inflected", "capitals", "identifier"],
)
def test_recall_and_search_find_words_in_any_script(forgetful, fact, question, word):
    chat = forgetful()
    chat.say("今日はいい天気ですね。今天天气很好。")
    move_on(chat, 1)
    chat.say(fact)
    move_on(chat)
    quoted = chat.say(question).sent.recalled
    assert fact in quoted
    assert "天気" not in quoted
    assert chat.messages(q=word)[0]["turn"] == 3


@on_both_databases
def test_punctuation_in_a_question_is_plain_text(forgetful):
    chat = forgetful()
    chat.say(FACT)
    move_on(chat)
    for question in ['"locker', "locker* AND (NOT", "NEAR(locker, -1) ^x:y", "'locker' & !:* <-> \\ %_ \x00"]:
        assert "4471" in chat.say(question).sent.recalled
    assert chat.say("?!* ((", marked=False).sent.recalled == ""


def test_a_question_with_an_image_keeps_it_beside_the_quotation(forgetful, api):
    chat = forgetful(api)
    chat.say(FACT)
    move_on(chat)
    sent = chat.say(QUESTION, image="data:image/png;base64,AAAA").sent
    assert "4471" in sent.recalled
    assert sent.messages[-1]["content"][-1] == chat.transcript[-2]["content"][-1]


@on_both_databases
def test_a_match_on_another_branch_does_not_lend_its_place(forgetful):
    chat = forgetful()
    chat.say("Hello")
    chat.say(FACT)
    chat.rewind(1)
    chat.say("Nice weather")
    move_on(chat)
    assert chat.say(QUESTION, marked=False).sent.recalled == ""


@on_both_databases
def test_matches_in_cleared_turns_do_not_crowd_out_later_ones(forgetful):
    chat = forgetful(history="append")
    said = ["The locker code", "Which locker code?"] * 200
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    ok(chat.rest("PUT", body={"messages": messages}), 201)
    chat.compact()
    chat.say(f"{FACT}. {filler(30)}")
    move_on(chat)
    assert "4471" in chat.say(QUESTION).sent.recalled
