"""The uncut request, and the cause of each break of the cache. An estimated token is a real one here."""

import pytest

from app.core.savings import Observation, compare
from app.core.tokens import ReportedUsage

HEAD = 2000


class Chat:
    def __init__(self, **common):
        self.before = None
        self.common = {
            "moment": 0,
            "model": "m",
            "instructions": "i",
            "tools": "t",
            "cut": "",
            "overhead": HEAD,
            "rewording": "",
            "extends": True,
            "cache_life": 300,
            "window": None,
            **common,
        }

    def send(self, whole, cached, sent=None, written=None, **changed):
        self.common |= changed
        usage = ReportedUsage(sent or whole, 10, cached, written)
        compacted = self.before.compacted if self.before else 0
        now = Observation(usage=usage, whole=whole, sent=sent or whole, compacted=compacted, **self.common)
        result = compare(now, self.before)
        self.before, self.uncut, self.compaction = result.footprint, result.uncut, result.compaction
        return result.cache_break


@pytest.fixture
def warm():
    chat = Chat()
    assert chat.send(9000, cached=0) is None
    assert chat.send(10_000, cached=9000) is None
    return chat


def test_a_request_that_went_whole_is_its_own_estimate(warm):
    warm.send(11_000, cached=0, instructions="new")
    assert warm.uncut == ReportedUsage(11_000, 10, 0)


def test_a_cut_breaks_a_cache_that_would_have_stayed_warm(warm):
    assert warm.send(11_000, sent=5000, cached=HEAD, written=3000, cut="a") == ("cut", 3000)
    assert warm.uncut == ReportedUsage(11_000, 10, 10_000, 1000, 0)

    assert warm.send(12_000, sent=6000, cached=5000) is None
    assert (warm.uncut.prompt, warm.uncut.cached) == (12_000, 11_000)


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ({"model": "other"}, "model"),
        ({"instructions": "new"}, "instructions"),
        ({"tools": "new"}, "tools"),
        ({"extends": False}, "history"),
        ({"rewording": "new"}, "history"),
        ({"moment": 301}, "pause"),
        ({"moment": 301, "cut": "b"}, "pause"),
        ({"instructions": "new", "cut": "b"}, "instructions"),
        ({}, "dropped"),
    ],
)
def test_a_break_that_is_not_cutlines_would_have_happened_without_it(warm, changed, reason):
    warm.send(11_000, sent=5000, cached=0, cut="a")
    assert warm.send(12_000, sent=6000, cached=0, written=1, **changed) == (reason, 5000)
    assert (warm.uncut.prompt, warm.uncut.cached) == (12_000, 0)


def test_a_change_of_instructions_that_the_provider_ignores_is_not_blamed(warm):
    assert warm.send(11_000, sent=5000, cached=HEAD, cut="a", instructions="new").reason == "cut"


def test_a_pause_that_the_cache_outlived_is_no_break(warm):
    assert warm.send(11_000, cached=10_000, moment=5000) is None


def test_new_recalled_text_is_cutlines_doing(warm):
    warm.send(11_000, sent=5000, cached=HEAD, cut="a")
    assert warm.send(12_000, sent=6500, cached=4000) == ("quotation", 1000)
    assert (warm.uncut.prompt, warm.uncut.cached) == (12_000, 11_000)


def test_the_uncut_request_is_no_larger_than_the_window_and_as_warm(warm):
    warm.send(11_000, sent=5000, cached=HEAD, cut="a", window=10_500)
    assert (warm.uncut.prompt, warm.uncut.cached) == (10_500, 9500)


def test_the_rounds_of_a_providers_own_tools_are_not_taken_for_the_prompts_size(warm):
    warm.send(11_000, sent=5000, cached=HEAD, cut="a")
    rounds = ReportedUsage(18_000, 10, 16_000, context=6010)
    now = Observation(usage=rounds, whole=12_000, sent=6000, **warm.common)
    uncut, _, _, warm.before = compare(now, warm.before)
    assert (uncut.prompt, uncut.cached) == (24_000, 22_000)
    assert warm.send(20_000, sent=14_000, cached=6000) is None


def test_an_upstream_that_never_caches_has_no_breaks_and_no_warm_estimate():
    chat = Chat()
    assert [chat.send(9000, 0), chat.send(10_000, 0), chat.send(11_000, 0, sent=5000, cut="a")] == [None] * 3
    assert (chat.uncut.prompt, chat.uncut.cached) == (11_000, 0)


def test_a_window_that_slides_from_the_start_is_compared_with_a_warm_cache():
    chat = Chat(overhead=0)
    for turn in range(1, 6):
        chat.send(600 * turn, sent=600, cached=0, cut=str(turn))
    assert (chat.uncut.prompt, chat.uncut.cached) == (3000, 2400)


def test_a_client_that_asks_for_no_cache_would_have_had_none():
    chat = Chat(cache_life=0)
    chat.send(9000, 0)
    assert chat.send(10_000, 0, sent=5000, cut="a") is None
    assert chat.uncut.cached == 0


def test_an_agent_would_have_paid_for_its_own_summary_and_gone_on_from_that(warm):
    warm.send(11_000, sent=5000, cached=HEAD, cut="a", compacts_at=11_500)
    assert (warm.compaction, warm.uncut.prompt) == (None, 11_000)

    warm.send(12_000, sent=6000, cached=5000)
    assert warm.compaction == ReportedUsage(12_000, 2900, 11_000, 0, 0)
    assert (warm.uncut.prompt, warm.uncut.cached) == (HEAD + 2900 + 1000, HEAD)

    warm.send(13_000, sent=7000, cached=6000)
    assert (warm.compaction, warm.uncut.prompt, warm.uncut.cached) == (None, 6900, 5900)


def test_an_agent_that_has_really_compacted_starts_afresh(warm):
    warm.send(12_000, sent=5000, cached=HEAD, cut="a", compacts_at=11_500)
    warm.send(4000, cached=HEAD, cut="", extends=False)
    warm.send(11_000, sent=5000, cached=HEAD, cut="b", extends=True)
    assert (warm.compaction, warm.uncut.prompt) == (None, 11_000)


def test_an_agent_that_went_past_its_usual_size_uncut_is_taken_as_it_was(warm):
    warm.send(12_000, cached=10_000, compacts_at=11_500)
    assert (warm.compaction, warm.uncut.prompt) == (None, 12_000)
