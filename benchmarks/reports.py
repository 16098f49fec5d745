"""Time for a report over a million requests and for a simulation, and the latency of chats beside them."""

import argparse
import asyncio
import tempfile
import time
from collections.abc import Awaitable
from statistics import median

from sqlalchemy import text

from app.settings import Settings
from app.store.db.opening import connect
from benchmarks.harness.chats import SMALL, WINDOW, Chat, Shape, history
from benchmarks.harness.cutline import WORKSPACE, Cutline, database_name, run_cutline
from benchmarks.harness.fast_upstream import run_fast_upstream
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.results import Row, percentile, progress, run

ROUNDS = 3
CHATS_PER_SECOND = 10
POLICIES = {
    "a window": {"context_window": WINDOW},
    "a window and a digest": {"context_window": WINDOW, "digest": True},
    "`keep_turns` 20": {"keep_turns": 20},
}
# 100 days, 5 agents, 7 models and 11 keys, in every combination.
FILL = text("""
    WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :count)
    INSERT INTO charges (
        workspace, agent, model, key_id, run, kind, day, turn, created_at, prompt_tokens, cached_tokens,
        cache_write_tokens, completion_tokens, usd, usd_without_cutline, footprint
    )
    SELECT :workspace, 'agent-' || (n % 5), 'some-model-name-' || (n % 7),
        'key_0123456789abcdef0' || (n % 11), '', 'chat', 20000 + n / (:count / 100), n % 50,
        (20000 + n / (:count / 100)) * 86400.0, 20000 + n % 999, 18000, 1500, 300, 0.0156, 0.0312, :footprint
    FROM numbers
""")


async def fill(url: str, count: int) -> None:
    """Write charges straight to the database, since a million real chats would take hours."""
    database = connect(Settings.model_construct(database_url=url))
    values = {"count": count, "workspace": WORKSPACE, "footprint": bytes(130)}
    try:
        await database.change_schema(lambda connection: connection.execute(FILL, values))
        await database.change_schema(lambda connection: connection.execute(text("ANALYZE charges")))
    finally:
        await database.close()


async def timed(cutline: Cutline, method: str, path: str, body: object, least: int) -> list[float]:
    seconds = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        answer = await cutline.rest(method, path, body)
        seconds.append(time.perf_counter() - started)
        if answer.get("total", answer)["requests"] < least:
            raise BenchmarkError(f"{path} covered fewer than {least} requests")
    return seconds


async def beside_chats(cutline: Cutline, work: Awaitable[list[float]]) -> Row:
    """Send small chats on a timer while the work runs. The CPU time includes theirs."""
    working, cpu = asyncio.ensure_future(work), cutline.server.cpu_seconds()
    asked = []
    while not working.done():
        asked.append(asyncio.create_task(Chat([cutline.chat_url], SMALL).ask(cutline.session)))
        await asyncio.sleep(1 / CHATS_PER_SECOND)
    latencies, seconds = [reply.ms for reply in await asyncio.gather(*asked)], working.result()
    return {
        "Seconds": median(seconds) if seconds else None,
        "CPU seconds": (cutline.server.cpu_seconds() - cpu) / ROUNDS if seconds else None,
        "Chats, p50 ms": percentile(latencies, 0.5),
        "Slowest ms": max(latencies),
    }


async def measure(options: argparse.Namespace) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        url = options.database_url or f"sqlite:///{folder}/cutline.db"
        async with run_fast_upstream() as upstream_url, run_cutline(upstream_url, url) as cutline:
            progress("filling")
            await fill(url, options.requests)
            await cutline.rest("PUT", "conversations/long", {"messages": history(Shape(2 * options.turns))})
            await Chat([cutline.chat_url], SMALL).ask(cutline.session)
            works = {"None": asyncio.sleep(3, [])}
            for by in ("day", "key"):
                works[f"Report by {by}"] = timed(cutline, "GET", f"report?by={by}", None, options.requests)
            for name, policy in POLICIES.items():
                call = ("POST", "conversations/long/simulate", {"policy": policy})
                works[f"Simulation of {name}"] = timed(cutline, *call, options.turns)
            return [
                {"Database": database_name(url), "Work": name, **await beside_chats(cutline, work)}
                for name, work in works.items()
            ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000, help="in the report; at least 100")
    parser.add_argument("--turns", type=int, default=1000, help="in the simulated conversation")
    parser.add_argument("--database-url", help="a scratch database; default: a new SQLite file")
    run("reports", parser, measure)
