"""Starting Cutline's command in a process forked with its imports done, which saves seconds each time."""

import multiprocessing
import os
import subprocess
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "alembic.command",
        "alembic.config",
        "app.api.mcp_tools",
        "app.cli.server",
        "app.main",
        "app.api.rest",
        "app.store.db.postgres",
        "app.store.db.sqlite",
        "app.upgrades.pricing",
        "genai_prices.data",
    ]
)


def _command(arguments, folder, env, log):
    from app.cli import main

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = ["cutline", *arguments]
    main()


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, folder, env, log):
        self._process = _CONTEXT.Process(target=_command, args=(arguments, folder, env, log))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("cutline", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()
