"""The private server of one `cutline run`: a child process that is restarted if it dies.

The command holds the listening socket, so the address never changes, and requests wait through a restart. Two
pipes connect the processes. On its standard output the server writes one line, which is `ready` or the reason
why it cannot start. It then serves until its standard input closes, which happens however the command ends.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import click
from platformdirs import user_log_path

from app.cli.environment import is_setting, settings_in
from app.cli.rest import Server

READY = "ready"
_SHUTDOWN_SECONDS = 3
_SECONDS_BEFORE_RESTART = (0.1, 1, 2, 4, 8)
"""The pause before each consecutive attempt at a restart. After the last, the supervisor stops trying."""
_UPSTREAM_CREDENTIALS = ("CUTLINE_UPSTREAM_API_KEY", "CUTLINE_UPSTREAM_AUTH")


@contextmanager
def private_server(upstream: str, policy: Mapping[str, Any]) -> Iterator[Server]:
    """Run a server for an upstream, on the configured database. The server's log goes to a file."""
    folder = user_log_path("cutline")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        log = (folder / "run.log").open("ab", buffering=0)
    except OSError as error:
        raise click.ClickException(f"Cannot write the log in {folder}: {error.strerror}") from None
    variables = _variables(upstream)
    with log, socket.create_server(("127.0.0.1", 0)) as listener:
        supervisor = _Supervisor(listener, policy, variables, log)
        try:
            yield Server(f"http://127.0.0.1:{listener.getsockname()[1]}", variables.get("CUTLINE_ADMIN_KEY"))
        finally:
            supervisor.stop()


class _Supervisor:
    def __init__(
        self, listener: socket.socket, policy: Mapping[str, Any], variables: Mapping[str, str], log: IO[bytes]
    ) -> None:
        """Start the server, and wait until it is ready."""
        listener.set_inheritable(True)
        self._listener, self._variables, self._log = listener, variables, log
        self._arguments = ["-P", "-m", "app.cli.server", json.dumps(policy), str(listener.fileno())]
        self._stopping = threading.Event()
        self._process = self._start()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def stop(self) -> None:
        self._stopping.set()
        _stop_process(self._process)
        self._watcher.join()

    def _start(self) -> subprocess.Popen[bytes]:
        # A separate session keeps Ctrl-C from the server. Most agents take that key to mean "interrupt", and
        # keep running.
        process = subprocess.Popen(
            [sys.executable, *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._variables,
            close_fds=False,
            start_new_session=True,
        )
        assert process.stdout
        with process.stdout:
            line = process.stdout.readline().decode(errors="replace").strip()
        if line != READY:
            _stop_process(process)
            raise click.ClickException(line or f"The server did not start. See {self._log.name}.")
        return process

    def _watch(self) -> None:
        while not self._stopping.is_set():
            status = self._process.wait()
            if not self._restart(f"The server ended with status {status}."):
                # With the socket closed, the agent gets a connection error instead of waiting for ever.
                self._listener.close()
                return
        _stop_process(self._process)

    def _restart(self, cause: str) -> bool:
        for seconds in _SECONDS_BEFORE_RESTART:
            if self._stopping.wait(seconds):
                break
            self._log.write(
                json.dumps({"level": "error", "event": "restart", "cause": cause}).encode() + b"\n"
            )
            try:
                self._process = self._start()
            except (click.ClickException, OSError) as error:
                cause = str(error)
            else:
                return True
        return False


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    process.stdin.close()
    process.wait()


def _variables(upstream: str) -> dict[str, str]:
    """Return the server's environment, in which every setting's name is in upper case."""
    settings = {"CUTLINE_LOG_LEVEL": "warning", **settings_in(os.environ)}
    # The configured credentials belong to the configured upstream, and must not be sent to another.
    if upstream != settings.get("CUTLINE_UPSTREAM_URL"):
        settings = {name: value for name, value in settings.items() if name not in _UPSTREAM_CREDENTIALS}
    settings |= {"CUTLINE_UPSTREAM_URL": upstream, "CUTLINE_SHUTDOWN_TIMEOUT": str(_SHUTDOWN_SECONDS)}
    others = {name: value for name, value in os.environ.items() if not is_setting(name)}
    # The server uses this process's import path, so it never imports a project's own package named `app`.
    return {**others, **settings, "PYTHONPATH": os.pathsep.join(sys.path)}
