"""One run of a coding agent behind Cutline, from finding the program to printing the closing line."""

import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import click

from app.cli.agents import AGENTS
from app.cli.agents.base import Agent, Route
from app.cli.closing import closing_line
from app.cli.environment import exported_setting, override
from app.cli.finding import describe_run, mention_env_file
from app.cli.foreground import run_in_foreground
from app.cli.private import private_server
from app.cli.rest import Server, segment
from app.cli.terminal import notice
from app.names import LONGEST_NAME, digest

_SCOPED_URL = re.compile(r"(.+)/w/[^/]+/a/[^/]+/v1")
_LOADING_SECONDS = 60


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

    def execute(self) -> int:
        """Run the agent, and return its exit status."""
        if not (path := shutil.which(self.program)):
            raise _NotInstalled(f"{self.program} is not installed: it is not on PATH.")
        mention_env_file("`run`")
        agent, run_id = AGENTS[self.program](self.arguments, os.environ), f"run_{secrets.token_hex(8)}"
        with self._server(agent) as server, tempfile.TemporaryDirectory(prefix="cutline-run-") as folder:
            workspace, started = server.workspace(self.workspace), datetime.now(UTC)
            # This call fails, before the agent starts, if the workspace is invalid or the key may not use it.
            server.call("GET", f"{server.workspace_path(workspace)}/policy")
            route = self._route(server, workspace, agent, run_id)
            launch = agent.launch(route, Path(folder))
            if agent.supports_mcp:
                _load_tools(server, route)
            notice(f"The console is at {server.url}/")
            variables = {**os.environ, **_no_proxy_variables(server), **launch.variables}
            override(variables, describe_run(server, workspace, run_id))
            status = run_in_foreground([path, *launch.arguments], variables)
            notice(closing_line(server, workspace, run_id, started, agent, self._command()))
        return status

    @contextmanager
    def _server(self, agent: Agent) -> Iterator[Server]:
        """Yield the shared server that the user has configured, or else start a private one."""
        if self.upstream is not None and not self.upstream.strip():
            raise click.UsageError("--upstream is empty")
        if url := exported_setting("CUTLINE_URL"):
            shared: Server | None = Server(url, exported_setting("CUTLINE_KEY"))
        else:
            shared = None if self.upstream else _cutline_at(agent.configured_upstream())
        if shared and (self.upstream or self.policy):
            raise click.UsageError(f"--upstream and --policy set up a private server, not {shared.url}.")
        if shared:
            shared.require_current()
            yield shared
            return
        upstream = self.upstream or agent.configured_upstream() or exported_setting("CUTLINE_UPSTREAM_URL")
        with private_server(upstream or agent.default_upstream(), self.policy) as private:
            yield private

    def _route(self, server: Server, workspace: str, agent: Agent, run_id: str) -> Route:
        name, cwd = server.access.get("agent") or agent.name, agent.working_folder()
        # The path may hold a person's name, so only its hash is sent. That is enough to tell folders apart.
        project, folder = (cwd.name.strip() or "/")[:LONGEST_NAME], digest(str(cwd))
        base = f"{server.url}/w/{segment(workspace)}/a/{segment(name)}"
        scope = {"project": project, "folder": folder} if project.isprintable() else {"folder": folder}
        narrowed = "" if self.all_projects else f"?{urlencode(scope)}"
        # A header can hold only ASCII, so the project's name is percent-encoded. The server decodes it.
        tags = {"X-Run-Id": run_id, "X-Folder": folder, "X-Project": quote(os.fsencode(project), safe="")}
        return Route(base, f"{base}/mcp{narrowed}", tags, server.key)

    def _command(self) -> list[str]:
        """Return the command line that starts the agent again.

        It omits `--policy`, because those fields are stored with the conversation.
        """
        options = ["--all-projects"] if self.all_projects else []
        if self.workspace:
            options += ["--workspace", self.workspace]
        if self.upstream:
            # A URL's query may hold an API key, so such a URL is not printed.
            options += ["--upstream", "URL" if "?" in self.upstream else self.upstream]
        return ["cutline", "run", *options, self.program]


def _cutline_at(upstream: str | None) -> Server | None:
    """Return the Cutline server at an agent's configured base URL, if that is one.

    The run then uses it, because a second server in front of it would store each request twice.
    """
    if scoped := _SCOPED_URL.fullmatch(upstream or ""):
        with suppress(click.ClickException):
            server = Server(scoped[1], exported_setting("CUTLINE_KEY"))
            return server if "forwards_credential" in server.access else None
    return None


def _load_tools(server: Server, route: Route) -> None:
    """Make the server load its MCP tools now, because that takes longer than Codex waits for them."""
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode()
    server.send("POST", route.mcp.removeprefix(server.url), ping, _LOADING_SECONDS)


def _no_proxy_variables(server: Server) -> dict[str, str]:
    """Return the variables that make an agent bypass its HTTP proxy when it calls a local server."""
    if not server.is_local or not {"http_proxy", "https_proxy", "all_proxy"} & {*map(str.lower, os.environ)}:
        return {}
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, [exempt, "127.0.0.1,localhost"])))
