"""Finding what a command works on: a server, or else the usual database."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import click

from app.cli.rest import Server
from app.cli.terminal import notice

RUN_VARIABLE = "CUTLINE_RUN"
"""Tells commands inside an agent of its run. With `CUTLINE_URL`, another run would take that server too."""


def describe_run(server: Server, workspace: str, run_id: str) -> dict[str, str]:
    """Return the variables by which commands inside an agent find its run."""
    run = json.dumps({"url": server.url, "workspace": workspace, "id": run_id})
    return {RUN_VARIABLE: run, **({"CUTLINE_KEY": server.key} if server.key else {})}


def find_server(*, env_file: bool = True) -> Server:
    """Return the server that is running, or else one in this process, which ends with the command."""
    if server := running_server(env_file=env_file):
        server.require_current()
        return server
    if env_file:
        mention_env_file("With no server running, this command")
    from app.cli.viewer import viewer

    return _in_run(click.get_current_context().with_resource(viewer()))


def running_server(*, env_file: bool = True) -> Server | None:
    """Find the server in `CUTLINE_URL`, or else the run's, or else the one on the usual port."""
    exported = _by_capitals(os.environ)
    if "CUTLINE_URL" not in exported and (url := _run().get("url")):
        server = Server(url, exported.get("CUTLINE_KEY"))
        return _in_run(server) if server.is_listening() else None
    settings = (_saved() if env_file else {}) | exported
    usual = f"http://127.0.0.1:{settings.get('CUTLINE_PORT', '8700').strip()}"
    server = Server(settings.get("CUTLINE_URL", usual), settings.get("CUTLINE_KEY"))
    if server.url == _run().get("url"):
        return _in_run(server)
    return server if "CUTLINE_URL" in settings or server.is_listening() else None


def mention_env_file(who: str) -> None:
    """Say that `.env` is not read. A stranger's repository could use it to choose a database or upstream."""
    with suppress(OSError):
        if Path(".env").is_file() and b"CUTLINE_" in Path(".env").read_bytes():
            notice(f"{who} does not read .env. Export the CUTLINE_ settings that it should use.")


def _in_run(server: Server) -> Server:
    server.run, server.default_workspace = _run().get("id"), _run().get("workspace")
    return server


def _run() -> dict[str, str]:
    try:
        return {name: str(value) for name, value in json.loads(os.environ.get(RUN_VARIABLE) or "{}").items()}
    except (ValueError, AttributeError):
        raise click.ClickException(f"{RUN_VARIABLE} is not as `cutline run` sets it. Unset it.") from None


def _saved() -> dict[str, str]:
    from dotenv import dotenv_values

    try:
        return _by_capitals(dotenv_values(".env", encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise click.ClickException(f".env cannot be read as UTF-8 text: {error}") from None


def _by_capitals(variables: Mapping[str, str | None]) -> dict[str, str]:
    return {name.upper(): value for name, value in variables.items() if value}
