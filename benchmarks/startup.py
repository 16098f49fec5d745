"""Time from launch to the first answered request, and memory at rest after it."""

import argparse
import time
from itertools import product

from benchmarks.harness.chats import SMALL, Chat
from benchmarks.harness.cutline import new_session
from benchmarks.harness.fast_upstream import run_fast_upstream
from benchmarks.harness.proxies import TITLES, add_proxy_options, prepare_proxies, run_proxy
from benchmarks.harness.results import Row, medians, run


async def start_once(name: str, upstream_url: str, options: argparse.Namespace) -> Row:
    launched = time.perf_counter()
    async with run_proxy(name, upstream_url, options, policy={}) as proxy, new_session() as session:
        reply = await Chat(proxy.chat_urls, SMALL).ask(session)
        await proxy.cpu_seconds()
        return {"Seconds to first reply": reply.ended - launched, "Idle memory MB": proxy.memory_mb()}


async def measure(options: argparse.Namespace) -> list[Row]:
    rounds: dict[str, list[Row]] = {name: [] for name in prepare_proxies(options)}
    async with run_fast_upstream() as upstream_url:
        # The proxies take turns, so that a slow period on the machine affects them all.
        for _, name in product(range(options.rounds), rounds):
            rounds[name].append(await start_once(name, upstream_url, options))
    return [{"Proxy": TITLES[name], **medians(measured)} for name, measured in rounds.items()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_proxy_options(parser)
    run("startup", parser, measure)
