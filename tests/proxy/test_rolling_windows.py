"""Under an id, a client that sends only its last few messages still has one whole transcript."""

import pytest

from tests.support.checks import ok
from tests.support.marks import on_both_databases
from tests.support.replies import Call, Say
from tests.support.transcript import filler


class Window:
    """Sends the `first` and the `last` messages of a chat's history, and checks what the model gets."""

    def __init__(self, chat, last, first=0):
        self.chat, self.last, self.first, self.whole = chat, last, first, []
        chat.model.template = False

    def send(self, messages, exactly=True):
        chat, whole = self.chat, self.whole
        chat.transcript = [*whole[: self.first], *whole[self.first :][-self.last :]]
        exchange = chat.send(messages)
        assert not exactly or exchange.sent.messages == chat.transcript[: -len(exchange.reply)]
        self.whole += [*messages, *exchange.reply]
        return exchange.sent

    def say(self, text="Question", **options):
        sent = self.send([self.chat.question(text)], **options)
        self.chat.turn += 1
        return sent

    def talk(self, turns, text="Question", **options):
        return [self.say(text, **options) for _ in range(turns)][-1]


@on_both_databases
@pytest.mark.parametrize(("first", "last"), [(0, 4), (0, 3), (0, 1), (1, 3)])
def test_the_transcript_is_whole_and_the_model_gets_the_window(converse, api, first, last):
    chat = converse(api)
    window = Window(chat, last, first)
    window.talk(8)

    assert chat.stored() == window.whole
    assert (chat.get()["chapters"], chat.get("/side_requests")["data"]) == (1, [])
    shown = [row["message"] for row in chat.messages() if row["in_context"]]
    assert shown == chat.get("/context")["messages"] == chat.transcript


def test_nothing_is_stored_twice(converse):
    window = Window(converse(), 6)
    window.talk(10)
    assert window.chat.get("/export")["branches"] == []


def test_messages_that_repeat_are_all_stored(converse, upstream):
    chat = converse(model=upstream.model(default="Done"))
    window = Window(chat, 4)
    window.say()
    for text in ["Go on", "Go on", "Stop", "Go on", "Stop", "Go on", "Go on"]:
        window.send([chat.wire.user(text)])
    assert chat.stored() == window.whole


def test_a_window_may_slide_inside_a_turn(converse, api):
    chat = converse(api)
    window = Window(chat, 3, first=1)
    chat.model.script(*(Say(calls=[Call(id=f"c{step}")]) for step in range(6)))
    window.say()
    for step in range(6):
        window.send(chat.wire.results([(f"c{step}", "Sunny")]))
    assert chat.stored() == window.whole


@pytest.mark.parametrize("back", [1, 4])
def test_an_edit_makes_a_branch_and_keeps_what_came_before(converse, back):
    chat = converse()
    window = Window(chat, 4)
    window.talk(8)
    del window.whole[-2 * back :]
    window.talk(2, "Something else")
    assert chat.stored() == window.whole


def test_a_client_may_go_back_to_sending_everything(converse):
    window = Window(converse(), 2)
    window.talk(5)
    window.last = 100
    assert window.say().turns == [1, 2, 3, 4, 5, 6]
    assert window.chat.stored() == window.whole


def test_a_clear_holds_and_nothing_that_the_client_dropped_is_put_back(converse):
    chat = converse()
    chat.policy(digest=True, recall_tokens=500, keep_turns=2)
    window = Window(chat, 8)
    window.say("The locker code is 4471")
    ok(chat.rest("PUT", f"/messages/{chat.messages()[0]['id']}/pin"))

    sent = window.talk(7, "Which locker code?", exactly=False)
    assert (sent.turns, sent.digested) == ([6, 7, 8], [4, 5])
    assert "4471" not in sent.text

    chat.compact()
    sent = window.say(exactly=False)
    assert (sent.turns, sent.digested) == ([9], [])


def test_what_the_client_dropped_takes_no_room(converse):
    chat = converse()
    chat.policy(context_window=3000)
    Window(chat, 4).talk(20, filler(300))
    assert chat.boundary() is None


def test_a_turn_that_the_user_deleted_leaves_the_transcript(converse):
    chat = converse()
    chat.talk(4)
    del chat.transcript[2:4]
    chat.say()
    assert chat.read(chat.stored()).turns == [1, 3, 4, 5]
