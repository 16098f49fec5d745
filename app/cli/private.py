"""A server for one run: a process of its own, on a free port, that cannot outlive the command.

Two pipes join them. The server writes one line, which is its address or why it cannot start, and it serves
until its standard input closes, as it does however the command ends.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from platformdirs import user_log_path

from app.cli.rest import Server

_SECONDS_TO_END = 3
_FIXED = {"CUTLINE_HOST": "127.0.0.1", "CUTLINE_WORKERS": "1", "CUTLINE_NO_AUTH": "false"}
_OF_THE_SET_UPSTREAM = ("CUTLINE_UPSTREAM_API_KEY", "CUTLINE_UPSTREAM_AUTH")


@contextmanager
def private_server(upstream: str, policy: Mapping[str, Any]) -> Iterator[Server]:
    """Serve the usual database in front of an upstream. The server's log goes to a file."""
    folder = user_log_path("cutline")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        log = (folder / "run.log").open("ab")
    except OSError as error:
        raise click.ClickException(f"Cannot write the log in {folder}: {error.strerror}") from None
    # In that folder it finds neither the project's `.env` nor a package of the project's named `app`.
    # In a session of its own it gets no Ctrl-C, which only interrupts most agents.
    command = [sys.executable, "-m", "app.cli.server", json.dumps(policy)]
    pipe, variables = subprocess.PIPE, _variables(upstream)
    with (
        log,
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, cwd=folder, env=variables, start_new_session=True
        ) as process,
    ):
        assert process.stdout
        line = process.stdout.readline().decode(errors="replace").strip()
        if not line.startswith("http://"):
            raise click.ClickException(line or f"The server did not start. See {log.name}.")
        yield Server(line, variables.get("CUTLINE_ADMIN_KEY"))


def _variables(upstream: str) -> dict[str, str]:
    variables = {"CUTLINE_LOG_LEVEL": "warning", **os.environ, **_FIXED}
    variables["CUTLINE_SHUTDOWN_TIMEOUT"] = str(_SECONDS_TO_END)
    if upstream != variables.get("CUTLINE_UPSTREAM_URL"):
        variables = {name: value for name, value in variables.items() if name not in _OF_THE_SET_UPSTREAM}
    if relative := re.match(r"(sqlite(?:\+\w+)?:///)([^/~:].*)", variables.get("CUTLINE_DATABASE_URL", "")):
        variables["CUTLINE_DATABASE_URL"] = f"{relative[1]}{Path(relative[2]).absolute()}"
    return {**variables, "CUTLINE_UPSTREAM_URL": upstream}
