"""How CPU, memory and the database grow when a conversation is ten times as long."""

import argparse
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial

from benchmarks.harness.agents import Agent, turn_of
from benchmarks.harness.chats import CUTTING_POLICY, Chat, Shape, history
from benchmarks.harness.cutline import SQLITE_FILE, Cutline, run_cutline
from benchmarks.harness.fast_upstream import run_fast_upstream
from benchmarks.harness.processes import BenchmarkError, memory_samples
from benchmarks.harness.results import Row, medians, run

TURNS = (1000, 10_000)
CHARACTERS = 500
CALLS = 100
FULL_CALLS = 20


async def cpu_ms(cutline: Cutline, call: Callable[[], Awaitable[object]], times: int) -> float:
    before = await cutline.server.settled_cpu_seconds()
    for _ in range(times):
        await call()
    return (await cutline.server.settled_cpu_seconds() - before) * 1000 / times


def database_bytes(cutline: Cutline) -> int:
    """Return the bytes in use in a copy of the database whose search index has been fully merged.

    The live index merges at unpredictable times, and each merge frees pages.
    """
    uri = (cutline.server.folder / SQLITE_FILE).as_uri()
    with (
        closing(sqlite3.connect(f"{uri}?mode=ro", uri=True)) as database,
        closing(sqlite3.connect(":memory:")) as copy,
    ):
        database.backup(copy)
        copy.execute("INSERT INTO message_search (message_search) VALUES ('optimize')")
        pages, free, size = (
            int(copy.execute(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size


async def measure_append(cutline: Cutline, turns: int) -> Row:
    path = "conversations/long"
    await cutline.rest("PUT", path, {"messages": history(Shape(2 * turns, CHARACTERS))})
    chat = Chat([cutline.chat_url], Shape(characters=CHARACTERS), append_to="long")
    append = partial(chat.ask, cutline.session)
    row = {"`append`, first after the import: CPU ms": await cpu_ms(cutline, append, 1)}
    row["`append`: CPU ms"] = await cpu_ms(cutline, append, CALLS)
    for route in ("usage", "context", "messages", "messages?order=desc"):
        read = partial(cutline.rest, "GET", f"{path}/{route}")
        await read()
        row[f"`{route}`: CPU ms"] = await cpu_ms(cutline, read, CALLS)
    if (stored := (await cutline.rest("GET", path))["turns"]) != turns + chat.turns:
        raise BenchmarkError(f"{stored} turns are stored, of {turns + chat.turns}")
    return row


async def measure_step(cutline: Cutline, turns: int) -> Row:
    steps = turns // 2
    await cutline.rest("PUT", "conversations/agent", {"api": "messages", "messages": turn_of(steps)})
    step = partial(Agent([cutline.chat_url], steps, append_to="agent").ask, cutline.session)
    await step()
    return {
        "`append`, a step of one turn with half as many steps: CPU ms": await cpu_ms(cutline, step, CALLS)
    }


async def measure_full(cutline: Cutline, turns: int) -> Row:
    chat = Chat([cutline.chat_url], Shape(2 * turns, CHARACTERS))
    ask = partial(chat.ask, cutline.session)
    with memory_samples(cutline.server) as memory:
        first = await cpu_ms(cutline, ask, 1)
        stored, said = database_bytes(cutline), chat.new_bytes
        later = await cpu_ms(cutline, ask, FULL_CALLS)
    return {
        "`full`, first request: CPU ms": first,
        "`full`: CPU ms": later,
        "`full`: peak memory above idle, MB": max(memory) - memory[0],
        "`full`: database bytes per new byte": (database_bytes(cutline) - stored) / (chat.new_bytes - said),
    }


async def measure_round(upstream_url: str, turns: int) -> Row:
    """Measure one conversation length.

    Each part gets a new server and database, so that memory left by another part cannot hide growth.
    """
    row: Row = {}
    for part in (measure_append, measure_step, measure_full):
        async with run_cutline(upstream_url, policy=CUTTING_POLICY | {"digest": True}) as cutline:
            await Chat([cutline.chat_url], Shape()).ask(cutline.session)
            row |= await part(cutline, turns)
    return row


async def measure(options: argparse.Namespace) -> list[Row]:
    async with run_fast_upstream() as upstream_url:
        rounds = [
            [await measure_round(upstream_url, turns) for turns in TURNS] for _ in range(options.rounds)
        ]
    short, long = map(medians, zip(*rounds, strict=True))
    return [
        {
            "Measure": name,
            f"{TURNS[0]:,} turns": short[name],
            f"{TURNS[1]:,} turns": long[name],
            "Ratio": long[name] / short[name] if short[name] else None,
        }
        for name in short
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    run("scaling", parser, measure)
