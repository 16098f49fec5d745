"""Cuts inside a turn, and what gives way when a request cannot fit."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from app.core.planning import cut_points
from app.core.planning.state import AttachmentLimits
from app.core.tokens import Calibration
from app.errors import Conflict, Invalid
from tests.core.memory import MemoryChat
from tests.support.replies import Call, Say
from tests.support.transcript import filler

IMAGE = "data:image/png;base64,AAAA"


@pytest.mark.parametrize(
    ("api", "output", "reasoning"),
    [("messages", filler(200), None), ("responses", "Done", filler(200)), ("chat", "Done", None)],
    ids=["outputs", "reasoning", "calls"],
)
def test_a_long_turn_is_answered_and_mostly_extends_the_last_request(api, output, reasoning):
    chat = MemoryChat(api, context_window=4000)
    sent = [request for request, _ in chat.work(150, output, reasoning=reasoning)]
    assert max(request.tokens for request in sent) < 4000
    assert all(request.texts("user")[0] == "[q1] Task" for request in sent)
    assert sum(after.extends(before) for before, after in pairwise(sent)) >= 0.85 * 150
    hidden = chat.plan.hidden_steps
    assert hidden + len(sent[-1].parts("call")) == 150
    assert f"first {hidden} steps" in sent[-1].texts("user")[1]


def test_a_step_reads_no_more_of_a_long_turn_than_of_a_short_one():
    chat = MemoryChat(context_window=1500)
    touched = []
    for number, _ in enumerate(chat.work(400, filler(50))):
        if number in (50, 350):
            chat.storage.touched.clear()
        if number in (100, 400):
            touched.append(len(chat.storage.touched))
    assert touched[1] < 1.5 * touched[0]


def test_a_long_past_turn_keeps_its_question_and_its_answer(api):
    chat = MemoryChat(api)
    list(chat.work(20, reasoning=filler(300)))
    chat.change(context_window=4000)
    sent = chat.say()
    assert (sent.turns, sent.texts("assistant")[-1]) == ([1, 2], "Answer")
    assert 0 < chat.plan.hidden_steps < 20


def test_a_short_turn_goes_whole(api):
    chat = MemoryChat(api, context_window=4000)
    assert not any(plan.hidden_steps for _ in range(30) for _, plan in chat.work(2, reasoning=filler(60)))
    assert chat.plan.hidden_turns


def test_a_long_run_of_replies_is_cut():
    chat = MemoryChat(context_window=4000)
    chat.model.template = False
    chat.add(chat.question(), *({"role": "assistant", "content": f"{n} {filler(100)}"} for n in range(100)))
    sent = chat.exchange([], Say("More"))
    assert (sent.turns, sent.tokens < 3000) == ([1], True)
    assert sent.texts("assistant")[-1].startswith("99 ")


def test_the_items_of_one_reply_are_never_parted():
    chat = MemoryChat("responses")
    list(chat.work(2, reasoning="Hmm"))
    chat.add(chat.question(), *chat.reply(Say("Look", [Call(), Call()], "Hmm")))
    points = {cut_points.at_or_before(chat.input(2), at) for at in range(len(chat.history) + 1)}
    assert points == {0, 4, 7, 8}


def test_a_newest_step_that_cannot_fit_goes_too(api):
    chat = MemoryChat(api, context_window=4000)
    [*_, (sent, plan)] = chat.work(1, reasoning=filler(5000))
    assert (sent.turns, sent.parts("call"), plan.hidden_steps) == ([1], [], 1)


def test_compact_cuts_the_last_turn_down_to_its_steps_and_is_undone(api):
    chat = MemoryChat(api)
    chat.preload(2)
    list(chat.work(6))
    whole = chat.context()
    chat.compact(keep_steps=3)
    assert (chat.context().turns, len(chat.context().parts("call")), chat.next_plan().hidden_steps) == (
        [3],
        2,
        4,
    )
    with pytest.raises(Conflict):
        chat.compact(keep_steps=3)
    with pytest.raises(Invalid):
        chat.compact(keep_turns=2, keep_steps=1)
    chat.undo()
    assert chat.context().messages == whole.messages


@pytest.mark.parametrize("answered", [True, False])
def test_a_paste_that_cannot_fit_takes_nothing_else_with_it(api, answered):
    chat = MemoryChat(api, context_window=4000)
    chat.model.template = False
    chat.preload(2)
    chat.add(chat.wire.user(filler(9000)), *(chat.reply(Say("(error)")) if answered else []))
    sent = chat.say()
    assert sent.turns == [1, 2, 3]
    assert "too long for the window. ref:" in sent.texts("user")[2]


def test_many_unanswered_messages_give_way_to_the_newest(api):
    chat = MemoryChat(api, context_window=4000)
    chat.model.template = False
    chat.add(*(chat.wire.user(filler(50)) for _ in range(200)))
    sent = chat.say()
    assert (sent.turns, sent.tokens < 3000) == ([1], True)


@pytest.mark.parametrize("policy", [{}, {"strategy": "keep_opening"}])
def test_a_kept_turn_that_cannot_fit_costs_no_other(policy):
    chat = MemoryChat(context_window=4000, **policy)
    chat.preload(1, filler(9000))
    chat.preload(4)
    chat.pinned = {3} if policy else {1, 3}
    assert chat.say().turns == [2, 3, 4, 5, 6]


def test_a_large_pin_leaves_the_newest_turns_the_rest():
    chat = MemoryChat(context_window=4000)
    chat.say(filler(2000))
    chat.pinned.add(1)
    sent = [chat.say(filler(40)).turns for _ in range(60)]
    assert all(turns[0] == 1 and len(turns) >= 5 for turns in sent[4:])


def test_old_attachments_go_in_batches_to_meet_an_allowance(api):
    chat = MemoryChat(api)
    chat.state = replace(chat.state, allowance=AttachmentLimits(attachments=4), fingerprint="another")
    sent = [chat.exchange([chat.wire.user(f"[q{n}]", IMAGE)], Say("Seen")) for n in range(1, 11)]
    assert [len(request.parts("image")) for request in sent] == [1, 2, 3, 4, 2, 3, 4, 2, 3, 4]
    assert sent[-1].turns == list(range(1, 11))


def test_one_odd_report_is_doubted_and_a_second_is_believed():
    settled = Calibration().corrected(4000, 4400, {})
    doubting = settled.corrected(4000, 17_000, {})
    assert doubting.size(4000) == settled.size(4000)
    assert doubting.corrected(4000, 4400, {}) == settled
    assert doubting.corrected(4000, 17_000, {}).size(4000) == pytest.approx(17_000, rel=0.05)


@pytest.mark.parametrize("cost", [85, 30_000])
def test_an_attachment_answers_for_its_own_cost(cost):
    calibration = Calibration().corrected(3000, 2000 + cost, {7: 1000})
    assert (calibration.scale, calibration.surcharges) == (1, ((7, cost - 1000),))


def test_a_pin_on_a_turn_that_is_cut_leaves_the_summary_in_place():
    chat = MemoryChat(strategy="summarize", summarizer_model="small")
    chat.preload(3)
    list(chat.work(5))
    chat.compact(keep_steps=2)
    chat.pinned.add(4)
    assert (chat.context().summarized, len(chat.context().parts("call"))) == ([1, 2, 3], 5)
