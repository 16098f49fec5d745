"""Memory over minutes of mixed load, in which conversations keep starting and ending."""

import argparse
import asyncio
import time
from statistics import median

from benchmarks.harness.chats import CUTTING_POLICY, HISTORY_200_KB, SMALL, STREAM, Chat, Shape
from benchmarks.harness.cutline import Cutline, run_cutline
from benchmarks.harness.fast_upstream import run_fast_upstream
from benchmarks.harness.processes import memory_samples
from benchmarks.harness.results import Row, progress, run

CLIENTS = [SMALL] * 16 + [HISTORY_200_KB] * 8 + [STREAM] * 8
TURNS = 20
PERIODS = 10


async def converse(cutline: Cutline, shape: Shape, seed: int, deadline: float) -> int:
    requests = 0
    while time.monotonic() < deadline:
        chat = Chat([cutline.chat_url], shape, seed)
        while chat.turns < TURNS and time.monotonic() < deadline:
            await chat.ask(cutline.session)
        requests += chat.turns
    return requests


async def measure(options: argparse.Namespace) -> list[Row]:
    rows = []
    async with (
        run_fast_upstream() as upstream_url,
        run_cutline(upstream_url, options.database_url, CUTTING_POLICY) as cutline,
    ):
        start = time.monotonic()
        for period in range(1, PERIODS + 1):
            seconds = options.seconds * period / PERIODS
            with memory_samples(cutline.server, every=0.25) as memory:
                clients = (converse(cutline, shape, n, start + seconds) for n, shape in enumerate(CLIENTS))
                requests = sum(await asyncio.gather(*clients))
            rows.append(
                {
                    "Up to second": round(seconds),
                    "Requests": requests,
                    "Median memory MB": median(memory),
                    "Peak memory MB": max(memory),
                }
            )
            progress(f"{seconds:.0f} s: {median(memory):.0f} MB")
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--database-url", help="a scratch database; default: a new SQLite file")
    run("soak", parser, measure)
