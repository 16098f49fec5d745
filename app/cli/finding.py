"""Finding what a command works on: a running server, or else the configured database."""

import json
import os
from contextlib import suppress
from pathlib import Path

import click

from app.cli.environment import settings_in
from app.cli.rest import Server
from app.cli.terminal import notice

RUN_VARIABLE = "CUTLINE_RUN"
"""The variable that describes a run to the `cutline` commands that are started inside its agent.

`CUTLINE_URL` is not used for this, because a nested `cutline run` would then share this run's server.
"""


def describe_run(server: Server, workspace: str, run_id: str) -> dict[str, str]:
    """Return the variables by which commands inside an agent find its run."""
    run = json.dumps({"url": server.url, "workspace": workspace, "id": run_id})
    return {RUN_VARIABLE: run, **({"CUTLINE_KEY": server.key} if server.key else {})}


def find_server(*, env_file: bool = True) -> Server:
    """Return the running server, or else start one in this process that lasts until the command ends."""
    if server := running_server(env_file=env_file):
        server.require_current()
        return server
    if env_file:
        mention_env_file("With no server running, this command")
    from app.cli.viewer import viewer

    return _with_run_defaults(click.get_current_context().with_resource(viewer()))


def running_server(*, env_file: bool = True) -> Server | None:
    """Return the server at `CUTLINE_URL`, or else the enclosing run's, or else the one on the local port.

    Returns None if `CUTLINE_URL` is not set and that server is not listening.
    """
    exported = settings_in(os.environ)
    if "CUTLINE_URL" not in exported and (url := _enclosing_run().get("url")):
        server = Server(url, exported.get("CUTLINE_KEY"))
        return _with_run_defaults(server) if server.is_listening() else None
    settings = (_env_file_settings() if env_file else {}) | exported
    usual = f"http://127.0.0.1:{settings.get('CUTLINE_PORT', '8700').strip()}"
    server = Server(settings.get("CUTLINE_URL", usual), settings.get("CUTLINE_KEY"))
    if server.url == _enclosing_run().get("url"):
        return _with_run_defaults(server)
    return server if "CUTLINE_URL" in settings or server.is_listening() else None


def mention_env_file(who: str) -> None:
    """Warn that `.env` is ignored, if it holds Cutline's settings. `who` is the warning's subject.

    The file is ignored because an untrusted repository could use it to choose the database or the upstream.
    """
    with suppress(OSError):
        if Path(".env").is_file() and b"CUTLINE_" in Path(".env").read_bytes().upper():
            notice(f"{who} does not read .env. Export the CUTLINE_ settings that it should use.")


def _with_run_defaults(server: Server) -> Server:
    server.run, server.default_workspace = _enclosing_run().get("id"), _enclosing_run().get("workspace")
    return server


def _enclosing_run() -> dict[str, str]:
    try:
        return {name: str(value) for name, value in json.loads(os.environ.get(RUN_VARIABLE) or "{}").items()}
    except (ValueError, AttributeError):
        raise click.ClickException(f"{RUN_VARIABLE} is not as `cutline run` sets it. Unset it.") from None


def _env_file_settings() -> dict[str, str]:
    from dotenv import dotenv_values

    try:
        return settings_in(dotenv_values(".env", encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise click.ClickException(f".env cannot be read as UTF-8 text: {error}") from None
