"""`cutline report`."""

from collections.abc import Mapping
from typing import Any

import click

from app.cli import options
from app.cli.finding import find_server
from app.cli.ids import LAST, only_match
from app.cli.rest import Server
from app.cli.terminal import bill, cost_cell, print_json, print_table, say

_COUNTS = {
    "requests": "Requests",
    "prompt_tokens": "Prompt",
    "cached_tokens": "Cached",
    "completion_tokens": "Output",
}


@click.command()
@click.option(
    "--by",
    type=click.Choice(["day", "agent", "model", "key", "project"]),
    default="day",
    help="Default: day.",
)
@click.option("--since", metavar="WHEN", help="A date or a time; UTC unless it says.")
@click.option("--until", metavar="WHEN", help="The same. A date includes its whole day.")
@click.option("--run", metavar="ID", help="Only this run: its id, the start of that, or `last`.")
@options.workspace
@options.agent
@options.as_json
def report(by: str, workspace: str | None, run: str | None, as_json: bool, **filters: str | None) -> None:
    """Show what was spent, and estimate the saving.

    \b
    Examples:
      cutline report --by project
      cutline report --run last
      cutline report --by model --since 2026-01-01 --until 2026-01-31
    """
    server = find_server()
    run = run and _run_id(server, workspace, run)
    found = server.pages(f"{server.workspace_path(workspace)}/report", by=by, run=run, **filters)
    if as_json:
        print_json(found)
        return
    if not found["data"]:
        say("No requests.")
        return
    columns = [by.title(), *(f">{label}" for label in _COUNTS.values()), ">Cost", ">Uncut (est.)"]
    print_table(columns, map(_row, found["data"]))
    say()
    say(bill(found["total"]))


def _run_id(server: Server, workspace: str | None, typed: str) -> str:
    if typed == LAST and server.run:
        return server.run
    path = f"{server.workspace_path(workspace)}/runs"
    found = server.call("GET", path, id_prefix=None if typed == LAST else typed)["data"]
    if not found:
        raise click.ClickException(f"The workspace {server.workspace(workspace)} has no run {typed}.")
    exact = found[:1] if typed == LAST else [it for it in found if it["id"] == typed]
    return str(only_match(typed, exact or found)["id"])


def _row(sums: Mapping[str, Any]) -> tuple[object, ...]:
    costs = (cost_cell(sums, name) for name in ("usd", "usd_without_cutline"))
    return sums["name"] or sums["group"] or "(none)", *(f"{sums[name]:,}" for name in _COUNTS), *costs
