"""Cutline with a planner that can be made to fail or to hang, for one conversation at a time.

Run as a program, this patches the planner. Files in the server's folder tell it what to do.
"""

import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.environment import eventually

PROGRAM = (sys.executable, "-m", "tests.operation.sabotage")


def _file(folder, workspace, conversation_id, kind):
    return Path(folder, f"{workspace}.{conversation_id}.{kind}")


@contextmanager
def plans(chat, kind):
    """Within the block, each plan for the conversation `fails` or `hangs`."""
    flag = _file(chat.server.folder, chat.workspace, chat.id, kind)
    _file(chat.server.folder, chat.workspace, chat.id, "count").write_text("")
    flag.touch()
    try:
        yield
    finally:
        flag.unlink()


def caches_of_plans(chat):
    """For each plan that has begun, which cache of digests it was given."""
    return _file(chat.server.folder, chat.workspace, chat.id, "count").read_text().split()


def plans_begun(chat):
    return len(caches_of_plans(chat))


def wait_for_plans(chat, count=1):
    eventually(lambda: plans_begun(chat) >= count, "a plan to begin")


def _serve():
    from app.cli import main
    from app.core.planning import planner
    from app.store.db import sqlite

    plan = planner.plan

    def sabotaged(given, **options):
        with _file(".", *given.conversation, "count").open("a") as count:
            print(id(given.digests), file=count)
        while _file(".", *given.conversation, "hangs").exists():
            time.sleep(0.01)
        if _file(".", *given.conversation, "fails").exists():
            next(iter(()))
        return plan(given, **options)

    planner.plan, sqlite.SLOW_SECONDS = sabotaged, 0
    main()


if __name__ == "__main__":
    _serve()
