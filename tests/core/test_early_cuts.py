"""`compact_at_tokens`: a cut that does not wait for the window."""

import pytest

from app.core.planning import planner
from app.core.policy import resolve
from tests.core.memory import MemoryChat
from tests.support.transcript import filler


@pytest.mark.parametrize("window", [None, 1_000_000])
def test_a_context_that_passes_it_is_cut_to_the_ratio_of_the_shares(window):
    chat = MemoryChat(context_window=window, compact_at_tokens=4000, compact_to=0.2)
    sizes = [chat.say(filler(100)) and chat.plan.tokens for _ in range(80)]
    cut = next(at for at in range(1, 80) if sizes[at] < sizes[at - 1])
    assert 4000 - 150 < max(sizes) <= 4000
    assert 1000 - 150 < sizes[cut] <= 1000
    assert planner.next_cut(chat.next_plan()) == 4000


@pytest.mark.parametrize("digest", [None, True])
def test_it_holds_inside_a_long_turn(api, digest):
    chat = MemoryChat(api, context_window=1_000_000, compact_at_tokens=6000, digest=digest)
    assert max(plan.tokens for _, plan in chat.work(80, filler(300))) <= 6000


def test_it_is_no_limit():
    chat = MemoryChat(context_window=100_000, compact_at_tokens=2000)
    chat.say(filler(3000), filler(3000))
    chat.pinned.add(1)
    chat.say(answer=filler(5000))
    [*_, (sent, _)] = chat.work(1, filler(9000), filler(8000))
    assert (sent.turns, "Cutline" in sent.text) == ([1, 2, 3], False)


def test_a_smaller_window_still_cuts_first():
    chat = MemoryChat(context_window=4000, compact_at_tokens=50_000)
    chat.say()
    assert planner.next_cut(chat.next_plan()) == 2400


@pytest.mark.parametrize(
    ("coding_agent", "layer", "expected"),
    [
        (True, {}, 100_000),
        (True, {"keep_turns": 9}, 100_000),
        (True, {"compact_at_tokens": 40_000}, 40_000),
        (True, {"compact_at_tokens": None}, None),
        (True, {"context_window": 500_000}, None),
        (True, {"compact_at": 0.5}, None),
        (False, {}, None),
    ],
)
def test_it_has_a_default_only_for_coding_agents(coding_agent, layer, expected):
    assert resolve({"agent": layer}, {}, coding_agent).compact_at_tokens == expected


@pytest.mark.parametrize(
    ("client", "window", "own"),
    [("claude-code", 10**6, 350_000), ("codex", 10**6, 244_800), ("claude-code", 200_000, 166_000)],
)
def test_without_it_an_agent_is_still_cut_before_it_compacts_by_itself(client, window, own):
    chat = MemoryChat(client=client, context_window=window, compact_at=0.95)
    chat.say()
    assert 0.8 * own < planner.next_cut(chat.next_plan()) < 0.9 * own
