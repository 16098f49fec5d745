"""Latency of small requests while 20 MB histories arrive."""

import argparse
import asyncio
from collections.abc import Awaitable
from statistics import median

from benchmarks.harness.chats import CUTTING_POLICY, SMALL, Chat, Reply, Shape
from benchmarks.harness.cutline import Cutline, new_session, run_cutline
from benchmarks.harness.fast_upstream import run_fast_upstream
from benchmarks.harness.processes import memory_samples
from benchmarks.harness.results import Row, percentile, run

HISTORY_20_MB = Shape(messages=20_000)
SMALL_PER_SECOND = 100
QUIET_SECONDS = 3


def send_large(chats: list[Chat]) -> Awaitable[list[Reply]]:
    """Send the chats in turn from another thread, so that building a body does not delay small clients."""

    async def send() -> list[Reply]:
        async with new_session() as session:
            return [await chat.ask(session) for chat in chats]

    return asyncio.to_thread(asyncio.run, send())


async def measure_beside(cutline: Cutline, load: Awaitable[list[Reply]]) -> Row:
    """Send small requests on a timer. A client that waited for each reply would count a stall only once."""
    loading = asyncio.ensure_future(load)
    asked: list[asyncio.Task[Reply]] = []
    with memory_samples(cutline.server, every=0.05) as memory:
        while not loading.done():
            asked.append(asyncio.create_task(Chat([cutline.chat_url], SMALL).ask(cutline.session)))
            await asyncio.sleep(1 / SMALL_PER_SECOND)
        latencies = [reply.ms for reply in await asyncio.gather(*asked)]
    large = loading.result()
    return {
        "Small requests": len(latencies),
        "p50 ms": percentile(latencies, 0.5),
        "p99 ms": percentile(latencies, 0.99),
        "Slowest ms": max(latencies),
        "Large request, median ms": median(reply.ms for reply in large) if large else None,
        "Peak memory MB": max(memory),
    }


async def measure(options: argparse.Namespace) -> list[Row]:
    async with (
        run_fast_upstream() as upstream_url,
        run_cutline(upstream_url, options.database_url, CUTTING_POLICY) as cutline,
    ):
        chats = [Chat([cutline.chat_url], HISTORY_20_MB, seed) for seed in range(options.histories)]
        await Chat([cutline.chat_url], SMALL).ask(cutline.session)
        return [
            {"Beside": "Nothing", **await measure_beside(cutline, asyncio.sleep(QUIET_SECONDS, []))},
            {"Beside": "New 20 MB histories", **await measure_beside(cutline, send_large(chats))},
            {"Beside": "Resent 20 MB histories", **await measure_beside(cutline, send_large(chats * 8))},
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=3)
    parser.add_argument("--database-url", help="a scratch database; default: a new SQLite file")
    run("large_bodies", parser, measure)
