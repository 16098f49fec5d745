"""`cutline ls`, `show`, `compact` and `undo`."""

from collections.abc import Mapping
from typing import Any

import click

from app.cli import options
from app.cli.rest import WHILE_IT_WORKS, Server
from app.cli.terminal import bill, counted, dollars, local_time, plain, print_json, print_table, say, waiting

_TITLE_CHARACTERS = 60
_MESSAGE_CHARACTERS = 200
_BREAKS_SHOWN = 5


@click.command()
@options.workspace
@options.agent
@click.option("-p", "--project", metavar="NAME", help="Only this project's.")
@click.option("-q", "--search", metavar="WORDS", help="Only those that hold these words.")
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=20, metavar="N", help="Default: 20.")
@options.as_json
def ls(workspace: str | None, search: str | None, as_json: bool, **filters: Any) -> None:
    """List conversations, the most recent first.

    \b
    Examples:
      cutline ls
      cutline ls --agent claude-code --search "login bug"
    """
    server = Server.from_settings()
    page = server.call("GET", f"{server.workspace_path(workspace)}/conversations", q=search, **filters)
    if as_json:
        print_json(page)
        return
    if not page["data"]:
        say("No conversations.")
        return
    rows = [
        (
            it["id"],
            it["agent"],
            it["turns"],
            local_time(it["updated_at"]),
            plain(it["title"], _TITLE_CHARACTERS),
        )
        for it in page["data"]
    ]
    print_table(["ID", "Agent", ">Turns", "Updated", "Title"], rows)
    if page["next_cursor"]:
        say("There are older ones: raise --limit.")


@click.command()
@options.conversation_id
@options.workspace
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=10, metavar="N", help="Default: 10.")
@options.as_json
def show(conversation_id: str, workspace: str | None, limit: int, as_json: bool) -> None:
    """Show a conversation's context, cost and last N messages.

    \b
    Examples:
      cutline show trip
      cutline show trip --json | jq .cost.usd
    """
    server = Server.from_settings()
    path = server.conversation_path(workspace, conversation_id)
    shown = {
        **server.call("GET", path),
        "usage": server.call("GET", f"{path}/usage"),
        "boundary": server.call("GET", f"{path}/context", include_messages="false")["boundary"],
        "cost": server.call("GET", f"{path}/cost"),
        "messages": server.call("GET", f"{path}/messages", order="desc", limit=limit)["data"][::-1],
    }
    if as_json:
        print_json(shown)
        return
    facts = [
        *((name.title(), shown[name]) for name in ("title", "agent", "project", "model") if shown.get(name)),
        ("History", f"{counted(shown['turns'], 'turn')}, {counted(shown['message_count'], 'message')}"),
        ("Context", _fullness(shown["usage"])),
        ("Cut", shown["boundary"]["label"] if shown["boundary"] else "Nothing is hidden."),
        ("Cost", bill(shown["cost"])),
    ]
    print_table(["Name", "Value"], facts, header=False)
    if breaks := shown["cost"]["cache_breaks"]:
        say()
        say(f"The cache broke {counted(len(breaks), 'time')}. The latest:")
        rows = [(it["turn"], it["cause"], dollars(it["usd"]), it["detail"]) for it in breaks[-_BREAKS_SHOWN:]]
        print_table([">Turn", "Cause", ">Extra", "Detail"], rows)
    say()
    print_table([">Turn", "Role", "Sent", "Text"], map(_message_row, shown["messages"]))


def _fullness(usage: Mapping[str, Any]) -> str:
    if not usage["used_tokens"]:
        return "A summary is being written." if usage["state"] == "summarizing" else "Not measured yet."
    if not usage["context_window"]:
        return counted(usage["used_tokens"], "token")
    return f"{usage['used_tokens']:,} of {usage['context_window']:,} tokens ({usage['percent']}%)"


def _message_row(message: Mapping[str, Any]) -> tuple[object, ...]:
    sent = "no" if not message["in_context"] else "shortened" if message["shortened"] else "yes"
    texts = [
        f"{part['name']}({part['text']})" if part["kind"] == "call" else part["text"]
        for part in message["parts"]
        if part["kind"] != "reasoning"
    ]
    return message["turn"], message["role"], sent, plain(" ".join(texts), _MESSAGE_CHARACTERS)


@click.command()
@options.conversation_id
@options.workspace
@click.option("--keep-turns", type=click.IntRange(0), metavar="N", help="The recent turns to leave.")
@click.option("--keep-steps", type=click.IntRange(0), metavar="N", help="Also cut the last turn, to N steps.")
@click.option("--focus", metavar="TEXT", help="What the summary should hold on to.")
@click.option("--dry-run", is_flag=True, help="Only tell what would be hidden.")
@options.as_json
def compact(conversation_id: str, workspace: str | None, as_json: bool, **asked: object) -> None:
    """Hide older turns now, under a summary if the policy writes them.

    \b
    Examples:
      cutline compact trip --keep-turns 2
      cutline compact trip --focus "the hotel's address"
    """
    server = Server.from_settings()
    path = server.conversation_path(workspace, conversation_id)
    body = {name: value for name, value in asked.items() if value is not None}
    with waiting("Waiting for the summary"):
        cut = server.call("POST", f"{path}/compact", {**body, "wait": True}, seconds=WHILE_IT_WORKS)
    if as_json:
        print_json(cut)
    if cut["status"] == "failed":
        raise click.ClickException(f"The summary failed, so nothing was hidden. {cut['error'] or ''}")
    if as_json:
        return
    hidden = f"{_extent(cut)} {'under a summary' if cut['action'] == 'compact' else 'with no summary'}"
    if cut["status"] == "done":
        say(f"Hid {hidden}. To take it back: cutline undo {conversation_id}")
    else:
        say(f"Will hide {hidden}, once that is written." if cut["status"] else f"Would hide {hidden}.")
    for line in (cut["summary"] or "").splitlines():
        say(line)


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
    server = Server.from_settings()
    cut = server.call("POST", f"{server.conversation_path(workspace, conversation_id)}/undo", {})
    if as_json:
        print_json(cut)
        return
    say(f"Took back the cut that hid {_extent(cut)}.")


def _extent(cut: Mapping[str, Any]) -> str:
    newly = cut["newly_hidden_turns"]
    turns = counted(newly, "more turn" if newly < cut["hidden_turns"] else "turn")
    return f"{turns} and {counted(cut['hidden_steps'], 'step')}" if cut.get("hidden_steps") else turns
