"""`cutline compact` and `undo`."""

from collections.abc import Mapping
from typing import Any

import click

from app.cli import options
from app.cli.finding import find_server
from app.cli.ids import conversation_path, find_conversation, path_of
from app.cli.rest import LONG_TIMEOUT_SECONDS
from app.cli.terminal import counted, print_json, say, say_lines, waiting


@click.command()
@options.conversation_id
@options.workspace
@click.option("--keep-turns", type=click.IntRange(0), metavar="N", help="The recent turns to leave.")
@click.option("--keep-steps", type=click.IntRange(0), metavar="N", help="Also cut the last turn, to N steps.")
@click.option("--focus", metavar="TEXT", help="What the summary should hold on to.")
@click.option("--dry-run", is_flag=True, help="Only tell what would be hidden.")
@options.as_json
def compact(conversation_id: str, workspace: str | None, as_json: bool, **cut_options: object) -> None:
    """Hide older turns now, under a summary if the policy writes them.

    \b
    Examples:
      cutline compact trip --keep-turns 2
      cutline compact trip --focus "the hotel's address"
    """
    server = find_server()
    found = find_conversation(server, workspace, conversation_id)
    path = path_of(server, found)
    body = {name: value for name, value in cut_options.items() if value is not None}
    with waiting("Waiting for the summary"):
        cut = server.call("POST", f"{path}/compact", {**body, "wait": True}, seconds=LONG_TIMEOUT_SECONDS)
    if as_json:
        print_json(cut)
    if cut["status"] == "failed":
        raise click.ClickException(f"The summary failed, so nothing was hidden. {cut['error'] or ''}")
    if cut["status"] == "undone":
        raise click.ClickException("The cut was undone while this command waited, so it hides nothing.")
    if as_json:
        return
    hidden = f"{_hidden_amount(cut)} {'under a summary' if cut['action'] == 'compact' else 'with no summary'}"
    if cut["status"] == "done":
        say(f"Hid {hidden}. To take it back: cutline undo {found['id']}")
    else:
        say(f"Will hide {hidden}, once that is written." if cut["status"] else f"Would hide {hidden}.")
    say_lines(cut["summary"] or "")


@click.command()
@options.conversation_id
@options.workspace
@options.as_json
def undo(conversation_id: str, workspace: str | None, as_json: bool) -> None:
    """Take back the newest manual cut.

    \b
    Example:
      cutline undo trip
    """
    server = find_server()
    cut = server.call("POST", f"{conversation_path(server, workspace, conversation_id)}/undo", {})
    if as_json:
        print_json(cut)
        return
    say(f"Took back the cut that hid {_hidden_amount(cut)}.")


def _hidden_amount(cut: Mapping[str, Any]) -> str:
    newly = cut["newly_hidden_turns"]
    turns = counted(newly, "more turn" if newly < cut["hidden_turns"] else "turn")
    return f"{turns} and {counted(cut['hidden_steps'], 'step')}" if cut.get("hidden_steps") else turns
