"""An upgrade that gets SIGKILL once it has run a given statement."""

import asyncio
import multiprocessing
import os
import signal

from sqlalchemy import Engine, event

import tests.support.forking  # noqa: F401 (it tells the fork server what to import)
from app.settings import load_settings
from app.store.db.opening import migrate

_STEPS_INTO_VACUUM = 2000


def kill_upgrade(url, statement, count=1):
    """Upgrade in a new process, and kill it after the `count`th statement that starts with these words."""
    process = multiprocessing.get_context("forkserver").Process(target=_upgrade, args=(url, statement, count))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL, f"the upgrade never reached {statement} number {count}"


def _upgrade(url, statement, count):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    @event.listens_for(Engine, "after_cursor_execute")
    def count_down(connection, cursor, sql, *_):
        nonlocal count
        count -= sql.lstrip().startswith(statement)
        if not count:
            die()

    @event.listens_for(Engine, "connect")
    def watch_vacuum(sqlite, _):
        """The rewrite is one statement and commits itself, so it is killed while it runs."""
        if statement == "VACUUM":
            sqlite.set_trace_callback(
                lambda sql: sql == statement and sqlite.set_progress_handler(die, _STEPS_INTO_VACUUM)
            )

    os.environ["CUTLINE_DATABASE_URL"] = url
    asyncio.run(migrate(load_settings(env_file=False)))
