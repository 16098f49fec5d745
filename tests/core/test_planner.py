"""The planner's rules, one at a time."""

import gc
import weakref

import pytest

from app.core.planning import cut_points, planner
from app.core.planning.carrying import OVERFLOW_RETRIES
from app.core.planning.given import RefusedAttempt
from app.errors import Conflict
from tests.core.memory import MemoryChat
from tests.support.replies import Call, Say
from tests.support.transcript import filler

SUMMARIZE = {"strategy": "summarize", "summarizer_model": "small"}


def use_tool(chat, output, text="Question"):
    call = Call()
    chat.exchange([chat.question(text)], Say(calls=[call]))
    return chat.exchange(chat.wire.results([(call.id, output)]), Say("Answer"))


@pytest.mark.parametrize(
    ("policy", "sent"),
    [
        ({}, [1, 2, 3, 4, 5, 6, 7, 8]),
        ({"keep_turns": 0}, [8]),
        ({"keep_turns": 2}, [6, 7, 8]),
        ({"keep_turns": 2, "step_turns": 3}, [4, 5, 6, 7, 8]),
        ({"keep_turns": 1, "strategy": "keep_opening", "opening_turns": 2}, [1, 2, 7, 8]),
        ({"keep_turns": 1, "auto_compact": False}, [1, 2, 3, 4, 5, 6, 7, 8]),
    ],
)
def test_the_policy_says_which_turns_are_sent(api, policy, sent):
    chat = MemoryChat(api, **policy)
    chat.preload(7)
    assert chat.say().turns == sent


def test_a_boundary_never_parts_a_call_from_its_result(api):
    chat = MemoryChat(api)
    for _ in range(3):
        use_tool(chat, "Sunny")
    given = chat.input(3)
    points = {cut_points.at_or_before(given, position) for position in range(len(chat.history) + 1)}
    assert points == {0, 3, 4, 7, 8, 11}


def test_a_context_is_cut_from_the_high_share_to_the_low_one():
    chat = MemoryChat(context_window=4000)
    sizes = [chat.say(filler(100)) and chat.plan.tokens for _ in range(40)]
    cut = next(at for at in range(1, 40) if sizes[at] < sizes[at - 1])
    assert 2400 - 150 < sizes[cut - 1] <= 2400
    assert 1200 - 150 < sizes[cut] <= 1200


def test_old_outputs_go_before_old_turns(api):
    chat = MemoryChat(api, context_window=4000, keep_tool_results=1)
    sent = [use_tool(chat, filler(400)) for _ in range(7)][-1]
    assert sent.turns == [1, 2, 3, 4, 5, 6, 7]
    assert [part.text == filler(400) for part in sent.parts("result")][::6] == [False, True]


def test_a_pin_outlives_a_cut_and_gives_way_only_while_it_cannot_fit():
    chat = MemoryChat(context_window=4000)
    chat.say(filler(1000))
    chat.pinned.add(1)
    assert [chat.say(filler(500)) for _ in range(6)][-1].turns[0] == 1
    assert chat.say(filler(2200)).turns == [7, 8]
    assert chat.say().turns[0] == 1


def test_turns_are_sent_until_their_summary_is_ready():
    chat = MemoryChat(keep_turns=1, **SUMMARIZE)
    chat.preload(4)
    assert (chat.context().summarized, chat.context().turns) == ([], [1, 2, 3, 4])
    chat.summarize()
    assert (chat.context().summarized, chat.context().turns) == ([1, 2, 3], [4])


def test_cleared_turns_are_in_no_later_summary():
    chat = MemoryChat()
    chat.preload(2)
    chat.compact()
    chat.preload(2)
    chat.change(**SUMMARIZE)
    chat.compact()
    assert chat.context().summarized == [3, 4]


def test_a_cut_that_hides_nothing_more_is_refused():
    chat = MemoryChat(keep_turns=1)
    chat.preload(4)
    with pytest.raises(Conflict, match="hidden already"):
        chat.compact(keep_turns=2)


def test_each_retry_after_an_unexplained_overflow_is_smaller():
    chat = MemoryChat()
    chat.preload(100, filler(50))
    given = chat.input(101)
    tokens = planner.plan(given).tokens
    for number in range(OVERFLOW_RETRIES):
        given.refused = RefusedAttempt(tokens, None, number)
        smaller = planner.plan(given).tokens
        assert 0 < smaller <= 0.75 * tokens
        tokens = smaller


def test_only_the_tail_of_a_long_history_is_read():
    chat = MemoryChat(context_window=4000)
    chat.preload(2000, filler(40))
    chat.say()
    chat.storage.touched.clear()
    for _ in range(60):
        chat.say(filler(40))
    assert chat.plan.boundary > 4000
    assert len([position for position in chat.storage.touched if position < 3900]) < 20


def test_a_request_is_freed_without_the_cycle_collector(api):
    chat = MemoryChat(api, keep_turns=1, digest=True)
    chat.preload(5)
    plan = chat.next_plan()
    history = weakref.ref(plan.input.history)
    gc.disable()
    try:
        chat.render(plan)
        del plan
        assert history() is None
    finally:
        gc.enable()
