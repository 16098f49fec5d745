"""The line that `cutline run` prints at the end: the run's cost, its cuts, and how to resume it."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import click

from app.cli.agents.base import Agent
from app.cli.ids import path_of
from app.cli.rest import Server
from app.cli.terminal import bill, counted

# The size is an estimate, and the next turn and its reply need room too.
_SAFE_SHARE_OF_WINDOW = 0.9


def closing_line(
    server: Server, workspace: str, run_id: str, started: datetime, agent: Agent, command: Sequence[str]
) -> str:
    """Describe a run that has ended.

    `command` is the `cutline run` command line that would start the same agent with the same options.
    """
    # With a start date, the server need not scan older charges. The date is a day early, since the server's
    # clock may differ from this one.
    path, since = server.workspace_path(workspace), started.date() - timedelta(days=1)
    try:
        sums = server.call("GET", f"{path}/report", run=run_id, since=since)["total"]
        found = server.pages(f"{path}/conversations", run=run_id)["data"]
        statuses = {it["id"]: server.call("GET", f"{path_of(server, it)}/status") for it in found}
    except click.ClickException as error:
        return f"The cost of this run is not known. {error.message}"
    if not sums["requests"]:
        return "No request was answered through Cutline."
    cuts = sum(it["cuts_in_last_run"] for it in statuses.values())
    sentences = [f"This run: {bill(sums)}", f"{counted(cuts, 'cut')}."]
    if main := next((it for it in found if not it["parent_id"]), None):
        # The agent cannot resume by an id that Cutline generated, so it resumes its last session instead.
        arguments = agent.resume_arguments(None if main["id"].startswith("conv_") else main["id"])
        if obstacle := agent.obstacle_to_resuming or _size_obstacle(statuses[main["id"]]):
            sentences.append(f"Warning: without Cutline, {command[-1]} may fail to resume, as {obstacle}.")
        sentences.append(f"To resume: {shlex.join([*command, *arguments])}")
    return " ".join(sentences)


def _size_obstacle(status: Mapping[str, Any]) -> str | None:
    """Return why the agent's uncut history may not fit the model's window, or None if it should fit."""
    size, window = status["uncut_tokens"], status["model_window"]
    if status["cuts"] and size and window and size > _SAFE_SHARE_OF_WINDOW * window:
        return f"its own history has about {round(size, -2):,} tokens, for a window of {window:,}"
    return None
