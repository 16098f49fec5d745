"""`cutline report`."""

from collections.abc import Mapping
from typing import Any

import click

from app.cli import options
from app.cli.rest import Server
from app.cli.terminal import bill, dollars, print_json, print_table, say

_COUNTS = {
    "requests": "Requests",
    "prompt_tokens": "Prompt",
    "cached_tokens": "Cached",
    "completion_tokens": "Output",
}


@click.command()
@click.option(
    "--by", type=click.Choice(["day", "agent", "model", "key"]), default="day", help="Default: day."
)
@click.option("--since", metavar="WHEN", help="A date or a time; UTC unless it says.")
@click.option("--until", metavar="WHEN", help="The same. A date includes its whole day.")
@options.workspace
@options.agent
@options.as_json
def report(by: str, workspace: str | None, as_json: bool, **filters: str | None) -> None:
    """Show what was spent, and estimate the saving.

    \b
    Examples:
      cutline report
      cutline report --by model --since 2026-01-01 --until 2026-01-31
    """
    server = Server.from_settings()
    path = f"{server.workspace_path(workspace)}/report"
    query: dict[str, Any] = {"by": by, "limit": 1000, **filters}
    found = server.call("GET", path, **query)
    while found["next_cursor"]:
        page = server.call("GET", path, **query, cursor=found["next_cursor"])
        found = {**page, "data": found["data"] + page["data"]}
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


def _row(sums: Mapping[str, Any]) -> tuple[object, ...]:
    at_least = "+" if sums["unpriced_requests"] and sums["usd"] is not None else ""
    costs = (dollars(sums[name]) + at_least for name in ("usd", "usd_without_cutline"))
    return sums["name"] or sums["group"] or "(none)", *(f"{sums[name]:,}" for name in _COUNTS), *costs
