"""64 chats, while their database is stopped, frozen and filled at random moments. It takes a few minutes.

The database lives on a small disk in memory, so this needs root and a mount namespace of its own:

    unshare --mount .venv/bin/python -m tests.outages.storm postgres
"""

import argparse
import contextlib
import errno
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.support.conversation import Conversation
from tests.support.environment import unique
from tests.support.postgres import Postgres
from tests.support.replies import Gate
from tests.support.server import Server
from tests.support.sse import read_events
from tests.support.upstream import Upstream
from tests.support.wire import WIRES

CHATS = 64
# Some outlast the deadline of one attempt, and all end within `CUTLINE_STORE_WAIT`.
OUTAGE_SECONDS = (1, 16)
CALM_SECONDS = (2, 6)


class Refused(Exception):
    pass


class Client(Conversation):
    """It asks each question until it is answered, with no `Idempotency-Key` to hide a doubled turn."""

    def __init__(self, server, model, number):
        api, history = list(WIRES)[number % 3], ["full", "append"][number % 2]
        super().__init__(
            server, model, api, workspace="storm", id=str(number), history=history, stream=number % 4 < 2
        )
        self.refusals = 0

    def post(self, messages):
        response = super().post(messages)
        if response.status_code == 503 or (self.stream and read_events(response.content)[-1].get("error")):
            raise Refused
        return response

    def talk_until(self, over):
        while not over.is_set():
            try:
                self.ask()
            except Refused:
                self.refusals += 1
                time.sleep(1)


def slow_answer(_):
    gate = Gate(f"{unique('Answer')} {random.randbytes(1000).hex()}")
    threading.Timer(random.uniform(0.5, 4), gate.release).start()
    return gate


@contextlib.contextmanager
def filled(disk):
    ballast = disk / "ballast"
    try:
        with ballast.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    yield
    ballast.unlink()


def postgres_faults(postgres, disk):
    def processes():
        [lock] = disk.glob("*/data/postmaster.pid")
        postmaster = psutil.Process(int(lock.read_text().split()[0]))
        return [postmaster, *postmaster.children()]

    @contextlib.contextmanager
    def stopped():
        postgres.stop(random.choice(["fast", "immediate"]))
        yield
        postgres.start()

    @contextlib.contextmanager
    def frozen():
        processes()[0].suspend()
        for action in (psutil.Process.suspend, psutil.Process.resume):
            for process in reversed(processes()):
                with contextlib.suppress(psutil.NoSuchProcess):
                    action(process)
            if action is psutil.Process.suspend:
                yield

    @contextlib.contextmanager
    def full():
        with filled(disk):
            yield
        # With no room for its log, PostgreSQL shuts down.
        if not list(disk.glob("*/data/postmaster.pid")):
            postgres.start()

    return {"stopped": stopped, "frozen": frozen, "full": full}


def sqlite_faults(disk):
    """SQLite has no server to stop. A process that is frozen while it writes keeps the lock."""

    @contextlib.contextmanager
    def locked():
        with contextlib.closing(
            sqlite3.connect(disk / "cutline.db", timeout=60, isolation_level=None)
        ) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    @contextlib.contextmanager
    def full():
        # Otherwise the writes would go on for a while in the log's old pages.
        with contextlib.closing(sqlite3.connect(disk / "cutline.db", timeout=60)) as other:
            other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with filled(disk):
            yield

    return {"locked": locked, "full": full}


def storm(server, model, faults, rounds):
    clients, over, struck = (
        [Client(server, model, number) for number in range(CHATS)],
        threading.Event(),
        Counter(),
    )
    with ThreadPoolExecutor(CHATS) as pool:
        running = [pool.submit(client.talk_until, over) for client in clients]
        try:
            for name in random.sample(list(faults) * rounds, len(faults) * rounds):
                time.sleep(random.uniform(*CALM_SECONDS))
                with faults[name]():
                    time.sleep(random.uniform(*OUTAGE_SECONDS))
                struck[name] += 1
                server.wait_ready()
        finally:
            over.set()
        for client in running:
            client.result()
    received = [Counter(client.read(client.transcript).texts("assistant")) for client in clients]
    stored = [Counter(client.read(client.stored()).texts("assistant")) for client in clients]
    turns = sum(each.total() for each in received)
    faulty = {
        "lost": sum((got - kept).total() for got, kept in zip(received, stored, strict=True)),
        "doubled": sum((kept - got).total() for got, kept in zip(received, stored, strict=True)),
        "discarded": len(model.requests) - turns,
    }
    seen, refusals = server.logs.count('"database unavailable"'), sum(client.refusals for client in clients)
    print(f"faults {dict(struck)}, outages logged {seen}, turns {turns}, refusals {refusals}, {faulty}")
    return any(faulty.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault strikes")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder, disk = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "storm", disk], check=True)
        stack.callback(subprocess.run, ["umount", disk])
        if options.database == "postgres":
            tempfile.tempdir = str(disk)
            postgres = stack.enter_context(Postgres())
            tempfile.tempdir = None
            url, faults = postgres.new_database(), postgres_faults(postgres, disk)
        else:
            url, faults = f"sqlite:///{disk}/cutline.db", sqlite_faults(disk)
        upstream = stack.enter_context(Upstream())
        server = stack.enter_context(Server(folder, upstream.url, database_url=url))
        return storm(server, upstream.model(default=slow_answer, usage="never"), faults, options.rounds)


if __name__ == "__main__":
    sys.exit(main())
