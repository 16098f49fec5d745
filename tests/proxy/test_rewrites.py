"""A client's rewrites keep the conversation, with what hangs on it."""

import json
import random

import pytest

from tests.support.checks import ok
from tests.support.marks import on_both_databases
from tests.support.replies import Call, Say
from tests.support.transcript import filler

with_or_without_id = pytest.mark.parametrize("id", ["chat", None])
NOTE = {"role": "system", "content": "Write in the past tense."}


def dated(chat, day, words="[q1] Question"):
    return chat.wire.user(f"<context>Today is {day}.</context>\n{words}")


@on_both_databases
@with_or_without_id
def test_cuts_and_pins_hold_and_the_first_wording_stays(converse, api, id):
    chat = converse(api, id=id)
    chat.send([dated(chat, "Monday")])
    chat.turn = 1
    chat.talk(3)
    chat.rest("PUT", f"/messages/{chat.messages()[0]['id']}/pin")
    chat.compact()
    known_as, ids = chat.id, [row["id"] for row in chat.messages()]

    for day in ("Tuesday", "Wednesday"):
        chat.transcript[0] = dated(chat, day)
        sent = chat.say().sent

    export = chat.get("/export")
    assert (chat.id, sent.turns, sent.messages[0]) == (known_as, [1, 5, 6], dated(chat, "Wednesday"))
    assert chat.context().extends(sent)
    assert (export["message_ids"][:8], export["branches"]) == (ids, [])
    assert export["messages"] == [dated(chat, "Monday"), *chat.transcript[1:]]
    assert chat.usage()["totals"]["requests"] == 6


def test_what_the_client_pruned_is_neither_recalled_nor_summarized(converse, api, summarizer):
    chat = converse(api)
    call = Call()
    chat.say("Find the locker", calls=[call], output=f"locker 4471 {filler(100)}")
    [result] = chat.wire.results([(call.id, "[Old output pruned]")])
    chat.transcript[2] = result
    chat.say()
    chat.summarize_with(summarizer, recall_tokens=500)
    chat.compact()
    assert "4471" not in summarizer.last.text + chat.say("Which locker?").sent.text
    assert [row["position"] for row in chat.messages(q="4471")] == [2]


@with_or_without_id
def test_a_moving_note_is_sent_where_the_client_put_it_and_stored_once(converse, upstream, id):
    chat = converse(id=id, model=upstream.model(template=False))
    for turn in range(1, 7):
        history = [*chat.transcript, chat.wire.user(f"[q{turn}]")]
        chat.transcript = []
        exchange = chat.send([*history[:-2], NOTE, *history[-2:]] if turn > 1 else history)
        assert exchange.sent.messages == chat.transcript[:-1]
        chat.transcript = [*history, *exchange.reply]
    assert len(ok(chat.server.http.get(f"{chat.workspace_path}/conversations"))["data"]) == 1
    assert chat.stored() == chat.transcript


def test_look_alikes_are_never_merged_and_an_edit_leaks_nothing(converse, upstream, summarizer):
    """Two people with the same replies rewrite, edit, regenerate and ask for titles, with no id."""
    source = random.Random(14)
    people = {name: converse(id=None, model=upstream.model(default="Sure.")) for name in ("ann", "bob")}
    people["ann"].summarize_with(summarizer, keep_turns=1, digest=True, recall_tokens=200)
    owners, gone, words = {}, [], {name: [] for name in people}
    second_turns = 0
    for number in range(30):
        name = source.choice(list(people))
        chat, said, action = people[name], words[name], source.randrange(8)
        if action == 0 and said:
            at = source.randrange(len(said))
            gone.append(said[at])
            said[at] = f"{name}{number}x"
        elif action == 1 and said:
            gone.append(said.pop())
        elif action == 2:
            converse(id=None).say("### Task: a title\n<chat_history></chat_history>", marked=False)
        said.append(f"{name}{number}y")
        second_turns += len(said) == 2
        days = [source.randrange(2) for _ in said]
        turns = [
            (dated(chat, day, text), {"role": "assistant", "content": "Sure."})
            for day, text in zip(days, said, strict=True)
        ]
        chat.transcript = []
        sent = chat.send([each for turn in turns for each in turn][:-1]).sent
        assert owners.setdefault(chat.id, name) == name
        assert [text for text in said if text in sent.text] == said
        assert not [text for text in gone if text in sent.text]
        assert [text for text in said if text in json.dumps(chat.stored())] == said
    # An edit starts a conversation, and so may a rewrite after one short turn, which is weak evidence.
    assert len(owners) <= 2 + len(gone) + second_turns


def test_a_paused_turn_and_a_warm_up_stay_in_their_conversation(converse, upstream):
    chat = converse("messages", id=None, model=upstream.model(template=False))
    chat.say(reply=Say("Searching", body={"stop_reason": "pause_turn"}))
    known_as = chat.id
    chat.send([])
    chat.body["max_tokens"] = 0
    assert chat.post([chat.wire.user("warm-up")]).headers["x-conversation-id"] == known_as
    chat.body = {}
    chat.say()
    assert (chat.id, chat.stored()) == (known_as, chat.transcript)
    assert [row["kind"] for row in chat.get("/side_requests")["data"]] == ["warm_up"]


def test_two_chats_that_differ_only_in_what_was_pruned_stay_apart(converse):
    chats = [converse(id=None) for _ in range(2)]
    for chat, owed in zip(chats, ("5", filler(9)), strict=True):
        chat.say(calls=[Call(id="call")], output=f"Owes {owed} {filler(80)}")
    known_as = {chat.id for chat in chats}
    for chat in chats:
        chat.transcript[2:3] = chat.wire.results([("call", "[pruned]")])
        chat.say()
    assert not known_as & {chat.id for chat in chats}


def test_a_regeneration_after_a_rewrite_gets_no_cleared_turn(converse):
    chat = converse(id=None)
    chat.say("<context>Monday</context>")
    chat.say()
    chat.compact(keep_turns=1)
    chat.transcript[0] = chat.wire.user("[q1] <context>Tuesday</context>")
    chat.talk(2)
    chat.rewind(3)
    assert chat.say(reply="Again").sent.turns == [2, 3, 4]
    assert chat.say().sent.turns == [2, 3, 4, 5]


def test_a_call_that_is_renamed_before_its_result_stays_paired(converse, api):
    chat = converse(api)
    chat.model.script(Say(calls=[Call(id="given")]))
    chat.ask()
    chat.transcript = json.loads(json.dumps(chat.transcript).replace('"given"', '"renamed"'))
    chat.send(chat.wire.results([("renamed", "Sunny")]))
    chat.say()
    chat.history = "append"
    assert chat.say().sent.turns == [1, 2, 3]


def test_rules_that_a_rewrite_adds_to_a_hidden_message_are_sent(converse):
    chat = converse("messages", id=None, headers={"x-claude-code-session-id": "s"})
    chat.policy(keep_turns=0, digest=True)
    chat.say("<system-reminder>Today's date is Monday</system-reminder>")
    chat.say()
    chat.transcript[0] = chat.wire.user("[q1] <system-reminder># claudeMd Never push</system-reminder>")
    sent = chat.say().sent
    assert ("Never push" in sent.text, "Monday" in sent.text) == (True, False)


def test_the_digest_follows_a_rewrite(converse):
    chat = converse()
    chat.policy(keep_turns=0, digest=True)
    chat.say("<context>4471</context>")
    assert "4471" in chat.say().sent.digest
    chat.transcript[0] = chat.wire.user("[q1]")
    assert "4471" not in chat.say().sent.text


def test_a_rewrite_is_lined_up_with_the_branch_that_an_edit_made(converse):
    chat = converse(id="chat")
    chat.send([dated(chat, "Monday")])
    chat.turn = 1
    chat.talk(3)
    chat.transcript[0] = dated(chat, "Tuesday")
    chat.say()
    del chat.transcript[-2:]
    chat.say("Another question")
    chat.transcript[0] = dated(chat, "Wednesday")
    chat.say()

    export = chat.get("/export")
    assert export["messages"] == [dated(chat, "Monday"), *chat.transcript[1:]]
    assert len(export["branches"]) == 1
