"""Errors and peak memory with many slow streams open at once."""

import argparse
import asyncio
import resource
from itertools import accumulate

from benchmarks.harness.chats import CUTTING_POLICY, Chat, Reply, Shape
from benchmarks.harness.cutline import database_name, run_cutline
from benchmarks.harness.fast_upstream import run_fast_upstream
from benchmarks.harness.processes import memory_samples
from benchmarks.harness.results import Row, percentile, progress, run

SLOW_STREAM = Shape(messages=10, chunks=100, gap_ms=200)


def most_at_once(replies: list[Reply]) -> int:
    changes = sorted([(reply.began, 1) for reply in replies] + [(reply.ended, -1) for reply in replies])
    return max(accumulate((change for _, change in changes), initial=0))


async def measure(options: argparse.Namespace) -> list[Row]:
    # Each stream holds two of the proxy's sockets. The servers inherit this limit.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * options.streams + 256), hard))
    async with (
        run_fast_upstream() as upstream_url,
        run_cutline(upstream_url, options.database_url, CUTTING_POLICY) as cutline,
    ):
        chats = [Chat([cutline.chat_url], SLOW_STREAM, seed) for seed in range(options.streams)]
        with memory_samples(cutline.server, every=0.1) as memory:
            asked = [chat.ask(cutline.session) for chat in chats]
            outcomes = await asyncio.gather(*asked, return_exceptions=True)
    replies = [outcome for outcome in outcomes if isinstance(outcome, Reply)]
    for error in {repr(outcome) for outcome in outcomes if not isinstance(outcome, Reply)}:
        progress(error)
    waits = [reply.began - reply.sent for reply in replies]
    row = {
        "Database": database_name(options.database_url),
        "Streams": options.streams,
        "Open at once": most_at_once(replies),
        "Errors": options.streams - len(replies),
        "First chunk, p99 seconds": percentile(waits, 0.99) if waits else None,
        "Peak memory MB": max(memory),
    }
    return [row]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--database-url", help="a scratch database; default: a new SQLite file")
    run("streams", parser, measure)
