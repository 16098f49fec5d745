"""`cutline keys`."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from app.cli import options
from app.cli.finding import find_server
from app.cli.ids import LAST, only_match
from app.cli.rest import segment
from app.cli.terminal import confirm, dollars, local_time, notice, print_json, print_table, say


@click.group(invoke_without_command=True)
@options.workspace
@options.as_json
@click.pass_context
def keys(context: click.Context, workspace: str | None, as_json: bool) -> None:
    """List, create and revoke a workspace's keys.

    On a server that asks for keys, CUTLINE_KEY must be the admin key.

    \b
    Examples:
      cutline keys
      cutline keys create --workspace acme --name "Support bot"
      cutline keys create --access chat --model "gpt-5*" --monthly-usd 50
      cutline keys revoke key_65a1
    """
    # Options that come before the subcommand apply to it too.
    context.default_map = {name: {"workspace": workspace, "as_json": as_json} for name in keys.commands}
    if not context.invoked_subcommand:
        context.invoke(ls, workspace=workspace, as_json=as_json)


@keys.command()
@options.workspace
@options.as_json
def ls(workspace: str | None, as_json: bool) -> None:
    """List the keys, the oldest first."""
    server = find_server()
    found = server.pages(f"{server.workspace_path(workspace)}/keys")
    if as_json:
        print_json(found)
    elif found["data"]:
        rows = [
            (it["id"], it["agent"], it["hint"], local_time(it["created_at"]), _limits(it), it["name"])
            for it in found["data"]
        ]
        print_table(["ID", "Agent", "Ends in", "Created", "Limits", "Name"], rows)
    else:
        say("No keys.")


def _limits(key: Mapping[str, Any]) -> str | None:
    budget = key["monthly_usd"]
    limits = [
        key["access"] == "chat" and "chat only",
        key["models"] and " ".join(key["models"]),
        budget is not None and f"{dollars(key['spent_usd'])} of {dollars(budget)} this month",
        key["expires_at"] and f"until {local_time(key['expires_at'])}",
    ]
    return ", ".join(each for each in limits if each) or None


@keys.command()
@options.workspace
@click.option("-a", "--agent", metavar="NAME", help="Limit it to this agent.")
@click.option("--name", metavar="TEXT", help="What reports call it.")
@click.option("--access", type=click.Choice(["full", "chat"]), default="full", help="`chat`: only the proxy.")
@click.option("--expires-at", metavar="TIME", help="An ISO date or time; UTC unless it says.")
@click.option("--model", "models", metavar="GLOB", multiple=True, help="A model that it may use. Repeatable.")
@click.option("--monthly-usd", type=float, metavar="USD", help="Its budget for each UTC month.")
@options.as_json
def create(workspace: str | None, as_json: bool, models: Sequence[str], **fields: Any) -> None:
    """Create a key, and print it."""
    server = find_server()
    made = server.call(
        "POST", f"{server.workspace_path(workspace)}/keys", fields | {"models": models or None}
    )
    if as_json:
        print_json(made)
        return
    say(made["key"])
    notice(f"This key is shown only now. Its id is {made['id']}.")


@keys.command()
@click.argument("key_id", metavar="ID")
@options.workspace
@options.yes
def revoke(key_id: str, workspace: str | None, yes: bool) -> None:
    """Revoke a key, after asking."""
    server = find_server()
    path = f"{server.workspace_path(workspace)}/keys"
    listed = server.pages(path)["data"]
    found = listed[-1:] if key_id == LAST else [it for it in listed if key_id and it["id"].startswith(key_id)]
    if not found:
        raise click.ClickException(f"The workspace {server.workspace(workspace)} has no key with that id.")
    key = only_match(key_id, found)
    if not yes:
        confirm(f"Revoke {key['name'] or key['id']}, which ends in {key['hint']}?")
    server.call("DELETE", f"{path}/{segment(key['id'])}")
    say(f"Revoked {key['id']}.")
