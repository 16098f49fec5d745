"""`cutline status`."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import click

from app.cli import options
from app.cli.finding import find_server, running_server
from app.cli.ids import conversation_path, newest, path_of
from app.cli.rest import Missing, segment
from app.cli.terminal import cost_cell, counted, dollars, print_json, say
from app.names import foreign_id

_NOTHING_YET = "No requests yet"
_STATUS_LINE_SECONDS = 2


@click.command()
@click.argument("conversation_id", metavar="[ID]", required=False)
@options.workspace
@options.as_json
@click.option("--status-line", is_flag=True, help="Read Claude Code's session from standard input.")
def status(conversation_id: str | None, workspace: str | None, as_json: bool, status_line: bool) -> None:
    """Print a conversation's size, cuts and cost in one line.

    With no ID, it is that of the run that the command is in, or else the last one.

    \b
    Examples:
      cutline status
      cutline status 4f2a --json
    """
    if status_line:
        say(f"Cutline: {_for_status_line(workspace)}")
        return
    server = find_server(env_file=False)
    if conversation_id is not None:
        path: str | None = conversation_path(server, workspace, conversation_id)
    else:
        path = path_of(server, last) if (last := newest(server, workspace, server.run)) else None
    figures = server.call("GET", f"{path}/status") if path else None
    if as_json:
        print_json(figures)
    else:
        say(format_status(figures) if figures else _NOTHING_YET)


def _for_status_line(workspace: str | None) -> str:
    """Return the text for Claude Code's status line.

    The agent draws it on its own screen, so the call has a short timeout, and a failure becomes a short text.
    """
    try:
        session = segment(foreign_id(json.loads(sys.stdin.buffer.read())["session_id"]))
        if not (server := running_server(env_file=False)):
            return "No server is running"
        path = f"{server.workspace_path(workspace)}/conversations/{session}/status"
        return format_status(server.call("GET", path, seconds=_STATUS_LINE_SECONDS))
    except Missing:
        return _NOTHING_YET
    except (click.ClickException, ValueError, LookupError, TypeError):
        return "Status not available"


def format_status(figures: Mapping[str, Any]) -> str:
    """Format a conversation's status as one line: its size, next cut, cuts so far, cost and saving."""
    usage, cost = figures["usage"], figures["cost"]
    if usage["used_tokens"]:
        size = counted(usage["used_tokens"], "token")
    else:
        size = "Writing a summary" if usage["state"] == "summarizing" else "Size not measured"
    limits = [f"above {usage['compact_at_tokens']:,}"] if usage["compact_at_tokens"] else []
    if turn := usage.get("compact_at_turn"):
        limits.append(f"in turn {turn:,}")
    next_cut = f"next cut {' or '.join(limits)}" if limits else "no cut ahead"
    parts = [size, next_cut, counted(figures["cuts"], "cut")]
    if cost["usd"] is None:
        return " · ".join([*parts, "no known price"])
    saved = cost["usd_without_cutline"] - cost["usd"]
    if dollars(cost["usd_without_cutline"]) == dollars(cost["usd"]):
        saving = "no saving yet"
    else:
        saving = f"{'saved' if saved > 0 else 'added'} about {dollars(abs(saved))}"
        saving += " on priced requests" if cost["unpriced_requests"] else ""
    return " · ".join([*parts, cost_cell(cost), saving])
