"""`cutline redact` and `erase`."""

import sys
from urllib.parse import quote

import click

from app.cli import options
from app.cli.finding import find_server
from app.cli.ids import conversation_path
from app.cli.rest import LONG_TIMEOUT_SECONDS
from app.cli.terminal import confirm, counted, notice, print_json, say


@click.command()
@options.conversation_id
@click.argument("text", required=False)
@options.workspace
@options.as_json
def redact(conversation_id: str, text: str | None, workspace: str | None, as_json: bool) -> None:
    """Replace a text with [redacted] in a conversation and its copies.

    This cannot be undone. Without TEXT, it is asked for or read from standard input, which keeps it out of
    the shell's history.

    \b
    Examples:
      cutline redact last
      cutline redact trip < leaked-key.pem
    """
    server = find_server()
    path = conversation_path(server, workspace, conversation_id)
    text = (_read_text() if text in (None, "-") else text or "").strip()
    done = server.call("POST", f"{path}/redact", {"text": text}, seconds=LONG_TIMEOUT_SECONDS)
    if as_json:
        print_json(done)
    elif done["count"]:
        say(f"Redacted it {counted(done['count'], 'time')}, in {', '.join(done['conversation_ids'])}.")
    else:
        say("That exact text is not stored in this conversation. It will be redacted if it is sent later.")


def _read_text() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Text to redact (one line)", hide_input=True, err=True))
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise click.ClickException("The text on standard input must be UTF-8.") from None


@click.command()
@click.argument("user")
@options.workspace
@options.yes
def erase(user: str, workspace: str | None, yes: bool) -> None:
    """Erase all of an end user's conversations, after asking.

    \b
    Example:
      cutline erase user-4711 --workspace shop
    """
    if not user:
        raise click.UsageError("USER is empty")
    server = find_server()
    if not yes:
        confirm(f"Erase every conversation of {user} in the workspace {server.workspace(workspace)}?")
    # Dots are escaped, because `.` and `..` are relative path segments: `..` would name the workspace.
    name = quote(user, safe="", errors="replace").replace(".", "%2E")
    done = server.call(
        "DELETE", f"{server.workspace_path(workspace)}/users/{name}", seconds=LONG_TIMEOUT_SECONDS
    )
    say(f"Erased {counted(done['count'], 'conversation')}.")
    if not done["count"]:
        notice(
            f"Only the workspace {server.workspace(workspace)} was searched. Name another with --workspace."
        )
