"""What a request costs when its client rewrites an old message every time, beside one that does not."""

import argparse
from functools import partial

from benchmarks.harness.chats import CUTTING_POLICY, HISTORY_2_MB, HISTORY_200_KB, Chat, Shape
from benchmarks.harness.cutline import Cutline, run_cutline
from benchmarks.harness.fast_upstream import run_fast_upstream
from benchmarks.harness.results import Row, medians, run
from benchmarks.scaling import cpu_ms, database_bytes

CALLS = 40


async def measure_chat(cutline: Cutline, shape: Shape, rewrites: bool) -> Row:
    chat = Chat([cutline.chat_url], shape, rewrites=rewrites)
    ask = partial(chat.ask, cutline.session)
    await cpu_ms(cutline, ask, 2)
    stored, said = database_bytes(cutline), chat.new_bytes
    cpu = await cpu_ms(cutline, ask, CALLS)
    return {"cpu": cpu, "growth": (database_bytes(cutline) - stored) / (chat.new_bytes - said)}


async def measure(options: argparse.Namespace) -> list[Row]:
    rows = []
    async with (
        run_fast_upstream() as url,
        run_cutline(url, policy=CUTTING_POLICY) as cutline,
    ):
        for title, shape in (("200 KB", HISTORY_200_KB), ("2 MB", HISTORY_2_MB)):
            rounds = [
                [await measure_chat(cutline, shape, each) for each in (False, True)]
                for _ in range(options.rounds)
            ]
            plain, rewritten = map(medians, zip(*rounds, strict=True))
            rows.append(
                {
                    "History": title,
                    "CPU ms": plain["cpu"],
                    "With a rewrite": rewritten["cpu"],
                    "Ratio": rewritten["cpu"] / plain["cpu"],
                    "Database bytes per new byte": plain["growth"],
                    "The same, with a rewrite": rewritten["growth"],
                }
            )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    run("rewrites", parser, measure)
