"""Lanes and caches, in memory."""

import asyncio
import threading

import pytest

from app import lanes
from app.services.caches import LockedCache


@pytest.mark.parametrize("threads", [0, 1])
async def test_an_error_reaches_the_caller_even_if_a_future_cannot_hold_it(threads):
    lane = lanes.Lane("test", threads)

    with pytest.raises(RuntimeError, match="ended early"):
        await asyncio.wait_for(lane.run(lambda: next(iter(()))), 20)


async def test_one_caller_cannot_take_all_threads_and_its_waiting_work_ends_with_it():
    lane, release, started = lanes.Lane("test", 2), threading.Event(), []

    async def run_for(workspace, work):
        lanes.caller.set(workspace)
        return await lane.run(work)

    def block():
        started.append(True)
        release.wait(20)

    flood = [asyncio.create_task(run_for("greedy", block)) for _ in range(5)]
    assert await asyncio.create_task(run_for("other", release.is_set)) is False

    for task in flood:
        task.cancel()
    await asyncio.wait(flood)
    again = asyncio.create_task(run_for("greedy", block))
    assert await asyncio.create_task(run_for("other", release.is_set)) is False
    again.cancel()
    release.set()
    await lane.run(list)
    assert len(started) <= 1


def test_a_cache_evicts_what_was_used_longest_ago():
    cache = LockedCache(5, len)
    cache["a"], cache["b"] = "aa", "bb"
    cache.get("a")

    cache["c"], cache["huge"] = "cc", "x" * 6

    assert [cache.get(key) for key in ("a", "b", "c", "huge")] == ["aa", None, "cc", None]


def test_a_cache_forgets_on_request_and_with_age():
    cache, expired = LockedCache(2), LockedCache(2, seconds=-1)
    cache["a"] = cache["b"] = expired["a"] = True

    cache.evict(lambda key: key == "b")
    cache["c"] = True

    assert [cache.get("a"), cache.get("b"), cache.get("c"), expired.get("a")] == [True, None, True, None]
