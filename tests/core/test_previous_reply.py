"""The reply that the user is answering stays through the whole turn."""

import pytest

from app.core.tokens import estimate
from tests.core.memory import MemoryChat
from tests.support.replies import Call, Say
from tests.support.transcript import filler

LIST = "1. Rounding\n2. Time zones\n3. Retries"


@pytest.mark.parametrize("digest", [None, True])
@pytest.mark.parametrize("steps_before", [0, 30])
def test_it_is_in_every_request_of_a_long_turn_with_its_question(api, digest, steps_before):
    chat = MemoryChat(api, context_window=4000, digest=digest)
    chat.preload(5, filler(100))
    list(chat.work(steps_before, filler(100), "Review it", answer=LIST))
    sent = [request for request, _ in chat.work(60, filler(200), "Fix 1 and 3")]
    assert chat.plan.hidden_steps
    assert all(LIST in request.texts("assistant") and request.turns[-2:] == [6, 7] for request in sent)
    assert sent[-1].text.count(LIST) == 1


def test_it_leaves_with_the_next_cut_and_not_before(api):
    chat = MemoryChat(api, context_window=4000)
    chat.say(answer=LIST)
    [*_, (last, _)] = chat.work(40, filler(200))
    assert chat.say().extends(last)
    assert LIST not in [request for request, _ in chat.work(40, filler(200))][-1].text


def test_an_interrupted_turn_keeps_its_last_step(api):
    chat = MemoryChat(api, context_window=4000)
    chat.model.template = False
    call = Call("deploy")
    chat.exchange([chat.question()], Say(LIST, [call]))
    chat.add(*chat.wire.results([(call.id, "Interrupted")]))
    [*_, (sent, _)] = chat.work(60, filler(200))
    assert (sent.texts("assistant")[0], sent.parts("call")[0].name) == (LIST, "deploy")


@pytest.mark.parametrize("size", [2000, 9000])
def test_past_a_third_of_the_budget_it_loses_its_middle(api, size):
    chat = MemoryChat(api, context_window=4000)
    chat.preload(1, answer=f"START {filler(size)} END")
    for request, _ in chat.work(20, filler(400)):
        [reply] = [text for text in request.texts("assistant") if text.startswith("START")]
        assert reply.endswith("END")
    assert ("Cutline left out" in reply, 900 < estimate(reply) <= 1000) == (True, True)


def test_it_goes_only_while_the_request_cannot_fit_and_its_question_goes_first():
    chat = MemoryChat(context_window=4000)
    chat.preload(1, filler(700), f"{LIST} {filler(700)}")
    stored = chat.history
    for size, expected in ((1000, ([1, 2], True)), (1700, ([2], True)), (2400, ([2], False))):
        chat.storage.main, chat.turn, state = stored, 1, chat.state
        sent, chat.state = chat.say(filler(size)), state
        assert (sent.turns, LIST in sent.text) == expected


def test_keep_turns_and_manual_cuts_still_hide_it():
    by_turns, by_hand = MemoryChat(context_window=4000, keep_turns=0), MemoryChat(context_window=4000)
    for chat in (by_turns, by_hand):
        chat.say(answer=LIST)
    by_hand.compact()
    for chat in (by_turns, by_hand):
        assert not any(LIST in request.text for request, _ in chat.work(40, filler(200)))


def test_aiders_own_turns_are_not_the_previous_reply():
    chat = MemoryChat(context_window=4000, client="aider")
    chat.preload(8, filler(200))
    chat.say(answer=LIST)
    chat.add(chat.wire.user("I committed the changes with git hash 1a2b3c"), *chat.reply(Say("Ok.")))
    sent = chat.say(filler(1800))
    assert (sent.turns, LIST in sent.text) == ([9, 10], True)


def test_a_reason_for_refusing_its_last_call_stays_with_it():
    chat, call = MemoryChat(context_window=4000, client="opencode", digest=True), Call("write")
    chat.model.template = False
    refusal = "The user rejected permission to use this specific tool call with the following feedback: "
    refusal += f"Use staging. {filler(40)}"
    chat.add(chat.question(), *chat.reply(Say(calls=[call])), *chat.wire.results([(call.id, refusal)]))
    assert all(request.text.count("Use staging.") == 1 for request, _ in chat.work(40, filler(200)))
