"""One run of a coding agent behind Cutline, from finding the program to printing the cost."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import click

from app.cli.agents import AGENTS
from app.cli.agents.base import Agent, Route
from app.cli.foreground import run_in_foreground
from app.cli.private import private_server
from app.cli.rest import Server, segment
from app.cli.terminal import bill, notice

_SCOPED_URL = re.compile(r"(.+)/w/[^/]+/a/[^/]+/v1")


class _NotInstalled(click.ClickException):
    exit_code = 127


@dataclass
class AgentRun:
    program: str
    arguments: Sequence[str]
    upstream: str | None
    policy: Mapping[str, Any]
    workspace: str | None
    all_projects: bool

    def to_its_end(self) -> int:
        """Run the agent, and return its exit status."""
        if not (path := shutil.which(self.program)):
            raise _NotInstalled(f"{self.program} is not installed: it is not on PATH.")
        _mention_env_file()
        agent, run_id = AGENTS[self.program](self.arguments, os.environ), f"run_{secrets.token_hex(8)}"
        with self._server(agent) as server, tempfile.TemporaryDirectory(prefix="cutline-run-") as folder:
            workspace, started = server.workspace(self.workspace), datetime.now(UTC)
            # Asking first shows a workspace that is wrong, or closed to the key, before the agent starts.
            server.call("GET", f"{server.workspace_path(workspace)}/policy")
            launch = agent.launch(self._route(server, workspace, agent, run_id), Path(folder))
            notice(f"The console is at {server.url}/")
            variables = {**os.environ, **_past_proxies(server), **launch.variables}
            status = run_in_foreground([path, *launch.arguments], variables)
            notice(_cost(server, workspace, run_id, started))
        return status

    @contextmanager
    def _server(self, agent: Agent) -> Iterator[Server]:
        if self.upstream is not None and not self.upstream.strip():
            raise click.UsageError("--upstream is empty")
        if url := os.environ.get("CUTLINE_URL"):
            shared: Server | None = Server(url, os.environ.get("CUTLINE_KEY"))
        else:
            shared = None if self.upstream else _cutline_at(agent.own_upstream())
        if shared and (self.upstream or self.policy):
            raise click.UsageError(f"--upstream and --policy set up a private server, not {shared.url}.")
        if shared:
            yield shared
            return
        upstream = self.upstream or agent.own_upstream() or os.environ.get("CUTLINE_UPSTREAM_URL")
        with private_server(upstream or agent.usual_upstream(), self.policy) as private:
            yield private

    def _route(self, server: Server, workspace: str, agent: Agent, run_id: str) -> Route:
        name, project = server.access.get("agent") or agent.name, Path.cwd().name
        base = f"{server.url}/w/{segment(workspace)}/a/{segment(name)}"
        narrowed = "" if self.all_projects else "?" + urlencode({"project": os.fsencode(project or "/")})
        # A header holds only ASCII, and the server undoes this quoting.
        tags = {"X-Run-Id": run_id, "X-Project": quote(os.fsencode(project or "/"))}
        return Route(base, f"{base}/mcp{narrowed}", tags, server.key)


def _cutline_at(upstream: str | None) -> Server | None:
    """Find the Cutline that an agent is already set to use. A second one would store each request twice."""
    if scoped := _SCOPED_URL.fullmatch(upstream or ""):
        with suppress(click.ClickException):
            server = Server(scoped[1], os.environ.get("CUTLINE_KEY"))
            return server if "forwards_credential" in server.access else None
    return None


def _mention_env_file() -> None:
    """Say that `.env` is not read. A stranger's repository could use it to send the sign-in elsewhere."""
    with suppress(OSError):
        if Path(".env").is_file() and b"CUTLINE_" in Path(".env").read_bytes():
            notice("`run` does not read .env. Export the CUTLINE_ settings that it should use.")


def _past_proxies(server: Server) -> dict[str, str]:
    """Return the variables that keep an agent from asking its HTTP proxy for a local server."""
    if not server.is_local or not {"http_proxy", "https_proxy", "all_proxy"} & {*map(str.lower, os.environ)}:
        return {}
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, [exempt, "127.0.0.1,localhost"])))


def _cost(server: Server, workspace: str, run_id: str, started: datetime) -> str:
    # The date spares the server its older charges. It is a day early, since the two clocks may differ.
    path, since = f"{server.workspace_path(workspace)}/report", started.date() - timedelta(days=1)
    try:
        sums = server.call("GET", path, run=run_id, since=since)["total"]
    except click.ClickException as error:
        return f"The cost of this run is not known. {error.message}"
    return f"This run: {bill(sums)}" if sums["requests"] else "No request was answered through Cutline."
