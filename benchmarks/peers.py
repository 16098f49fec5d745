"""CPU, added latency, throughput and memory of Cutline and other proxies, against one upstream."""

import argparse
import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import product
from statistics import mean

from benchmarks.harness.agents import Agent
from benchmarks.harness.chats import HISTORY_2_MB, HISTORY_200_KB, SMALL, STREAM, Chat, Reply, Shape
from benchmarks.harness.cutline import new_session
from benchmarks.harness.fast_upstream import BYTES_PER_TOKEN, run_fast_upstream
from benchmarks.harness.proxies import Proxy, add_proxy_options, prepare_proxies, run_proxy
from benchmarks.harness.results import Row, cell, medians, percentile, progress, run

CPU = "CPU ms"
COLD_CPU = "Cold CPU ms"


@dataclass(frozen=True)
class Workload:
    """Each proxy gets the same number of turns, so a faster one does not meet longer histories."""

    title: str
    shape: Shape | None
    """None: a coding agent's turn."""
    turns_alone: int
    turns_together: int


WORKLOADS = {
    "small": Workload("Small", SMALL, turns_alone=50, turns_together=12),
    "200kb": Workload("200 KB", HISTORY_200_KB, turns_alone=20, turns_together=5),
    "2mb": Workload("2 MB", HISTORY_2_MB, turns_alone=6, turns_together=2),
    "stream": Workload("Stream", STREAM, turns_alone=2, turns_together=2),
    "agent": Workload("Agent", None, turns_alone=20, turns_together=6),
}
AGENT_STEPS = 200
# context-guardian has no Messages route, and Headroom would compress these outputs.
NO_AGENT = ("Headroom", "context-guardian")


async def converse(chats: Sequence[Chat | Agent], turns: int) -> list[Reply]:
    async with new_session() as session:

        async def one(chat: Chat | Agent) -> list[Reply]:
            return [await chat.ask(session) for _ in range(turns)]

        return [reply for replies in await asyncio.gather(*map(one, chats)) for reply in replies]


async def measure_round(proxy: Proxy, workload: Workload, clients: int) -> Row:
    """Start new conversations, then grow them. The first, cold requests are measured apart."""
    urls, shape = proxy.chat_urls, workload.shape
    chats = [Chat(urls, shape, seed) if shape else Agent(urls, AGENT_STEPS, seed) for seed in range(clients)]
    idle = await proxy.cpu_seconds()
    first = await converse(chats, 1)
    warm = await proxy.cpu_seconds()
    start = time.perf_counter()
    replies = await converse(chats, workload.turns_alone if clients == 1 else workload.turns_together)
    seconds = time.perf_counter() - start
    return {
        CPU: (await proxy.cpu_seconds() - warm) * 1000 / len(replies),
        COLD_CPU: (warm - idle) * 1000 / clients,
        "Cold reply ms": percentile((reply.ms for reply in first), 0.5),
        "Added p50 ms": percentile((reply.ms for reply in replies), 0.5),
        "Added p99 ms": percentile((reply.ms for reply in replies), 0.99),
        "Requests/s": len(replies) / seconds,
        "Memory MB": proxy.memory_mb(),
        "Sent on KB": mean(reply.prompt_tokens for reply in replies) * BYTES_PER_TOKEN / 1000,
    }


async def measure(options: argparse.Namespace) -> list[Row]:
    names = prepare_proxies(options)
    workloads = [WORKLOADS[name] for name in options.workloads]
    rounds: dict[tuple[int, str, str], list[Row]] = defaultdict(list)
    async with AsyncExitStack() as stack:
        upstream_url = await stack.enter_async_context(run_fast_upstream())
        direct = Proxy("No proxy", [], [f"{upstream_url}/chat/completions"])
        proxies = [await stack.enter_async_context(run_proxy(name, upstream_url, options)) for name in names]
        # Imports and tables that load on first use are charged to nobody.
        for proxy, shape in product(proxies, (SMALL, HISTORY_200_KB, STREAM)):
            await converse([Chat(proxy.chat_urls, shape, seed) for seed in range(2)], 2)
        for proxy in (each for each in proxies if each.title not in NO_AGENT):
            await converse([Agent(proxy.chat_urls, AGENT_STEPS)], 2)

        # Proxies take turns within a round, so that a slow spell of the machine falls on them all.
        for number, clients, workload in product(range(options.rounds), options.clients, workloads):
            floor = await measure_round(direct, workload, clients)
            for proxy in (each for each in proxies if workload.shape or each.title not in NO_AGENT):
                row = await measure_round(proxy, workload, clients)
                for column in ("Added p50 ms", "Added p99 ms"):
                    row[column] -= floor[column]
                rounds[clients, workload.title, proxy.title].append(row)
                progress(f"{number + 1}: {workload.title} x {clients}, {proxy.title}: {cell(row[CPU])} {CPU}")
    return summarize(rounds)


def summarize(rounds: dict[tuple[int, str, str], list[Row]]) -> list[Row]:
    rows = []
    for (clients, workload, proxy), measured in rounds.items():
        row = {"Clients": clients, "Workload": workload, "Proxy": proxy, **medians(measured)}
        if cutline := rounds.get((clients, workload, "Cutline")):
            row["CPU / Cutline's"] = row[CPU] / medians(cutline)[CPU]
        rows.append(row)
    return rows


def overview(rows: list[Row]) -> list[Row]:
    """Pick the figures that the manual shows, with a column for each workload."""
    clients = [row["Clients"] for row in rows]
    shown = [
        ("CPU ms per request", CPU, max(clients)),
        ("Added ms per request", "Added p50 ms", min(clients)),
        ("First reply, ms", "Cold reply ms", min(clients)),
    ]
    table: dict[tuple[str, str], Row] = {}
    for (title, column, count), row in product(shown, rows):
        if row["Clients"] == count:
            labels = {"Measure": title, "Clients": count, "Proxy": row["Proxy"]}
            table.setdefault((title, row["Proxy"]), labels)[row["Workload"]] = row[column]
    return list(table.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_proxy_options(parser)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--clients", nargs="+", type=int, default=[32, 1], help="conversations at once")
    run("peers", parser, measure)
