"""`cutline ls`, `show`, `export` and `rm`."""

from collections.abc import Mapping
from typing import Any

import click

from app.cli import options
from app.cli.finding import find_server
from app.cli.ids import conversation_path, find_conversation, path_of
from app.cli.rest import LONG_TIMEOUT_SECONDS
from app.cli.terminal import (
    bill,
    confirm,
    cost_cell,
    counted,
    dollars,
    local_time,
    plain,
    print_json,
    print_table,
    say,
)

_TITLE_CHARACTERS = 60
_PROJECT_CHARACTERS = 24
_MESSAGE_CHARACTERS = 200
_BREAKS_SHOWN = 5


@click.command()
@options.workspace
@options.agent
@click.option("-p", "--project", metavar="NAME", help="Only this project's.")
@click.option("-u", "--user", metavar="NAME", help="Only this end user's.")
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
    server = find_server()
    path = f"{server.workspace_path(workspace)}/conversations"
    page = server.call("GET", path, q=search, include_costs="true", **filters)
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
            it["project"] and plain(it["project"], _PROJECT_CHARACTERS),
            cost_cell(page["costs"][it["id"]]),
            local_time(it["updated_at"]),
            plain(it["title"], _TITLE_CHARACTERS),
        )
        for it in page["data"]
    ]
    print_table(["ID", "Agent", ">Turns", "Project", ">Cost", "Updated", "Title"], rows)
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
    server = find_server()
    found = find_conversation(server, workspace, conversation_id)
    path = path_of(server, found)
    shown = {
        **found,
        "usage": server.call("GET", f"{path}/usage"),
        "boundary": server.call("GET", f"{path}/context", include_messages="false")["boundary"],
        "cost": server.call("GET", f"{path}/cost"),
        "messages": server.call("GET", f"{path}/messages", order="desc", limit=limit)["data"][::-1],
    }
    if as_json:
        print_json(shown)
        return
    facts = [
        *(
            (name.title(), shown[name])
            for name in ("title", "agent", "user", "project", "model")
            if shown.get(name)
        ),
        ("History", f"{counted(shown['turns'], 'turn')}, {counted(shown['message_count'], 'message')}"),
        ("Context", _context_size(shown["usage"])),
        ("Cut", shown["boundary"]["label"] if shown["boundary"] else "Nothing is hidden."),
        ("Cost", bill(shown["cost"])),
        ("ID", shown["id"]),
    ]
    print_table(["Name", "Value"], facts, header=False)
    if breaks := shown["cost"]["cache_breaks"]:
        say()
        say(f"The cache broke {counted(len(breaks), 'time')}. The latest:")
        rows = [(it["turn"], it["cause"], dollars(it["usd"]), it["detail"]) for it in breaks[-_BREAKS_SHOWN:]]
        print_table([">Turn", "Cause", ">Extra", "Detail"], rows)
    say()
    print_table([">Turn", "Role", "Sent", "Text"], filter(None, map(_message_row, shown["messages"])))


def _context_size(usage: Mapping[str, Any]) -> str:
    if not usage["used_tokens"]:
        return "A summary is being written." if usage["state"] == "summarizing" else "Not measured yet."
    if not usage["context_window"]:
        return counted(usage["used_tokens"], "token")
    return f"{usage['used_tokens']:,} of {usage['context_window']:,} tokens ({usage['percent']}%)"


def _message_row(message: Mapping[str, Any]) -> tuple[object, ...] | None:
    """Return a message's table row without the text that its client added, or None if no text is left."""
    words = message["user_words"]
    sent = "no" if not message["in_context"] else "shortened" if message["shortened"] else "yes"
    texts = [
        f"{part['name']}({part['text']})" if part["kind"] == "call" else part["text"]
        for part in message["parts"]
        if part["kind"] != "reasoning" and (words is None or part["kind"] != "text")
    ]
    if words:
        texts.insert(0, words)
    if not texts:
        return None
    return message["turn"], message["role"], sent, plain(" ".join(texts), _MESSAGE_CHARACTERS)


@click.command()
@options.conversation_id
@options.workspace
def export(conversation_id: str, workspace: str | None) -> None:
    """Print a whole conversation as JSON.

    The REST API can import it as it is.

    \b
    Example:
      cutline export last > conversation.json
    """
    server = find_server()
    path = conversation_path(server, workspace, conversation_id)
    print_json(server.call("GET", f"{path}/export", seconds=LONG_TIMEOUT_SECONDS))


@click.command()
@options.conversation_id
@options.workspace
@options.yes
def rm(conversation_id: str, workspace: str | None, yes: bool) -> None:
    """Erase a conversation, after asking.

    Its cost stays in reports, and the agent keeps its own copy of the session.

    \b
    Examples:
      cutline rm trip
      cutline rm last --yes
    """
    server = find_server()
    found = find_conversation(server, workspace, conversation_id)
    if not yes:
        title = plain(found["title"], _TITLE_CHARACTERS)
        confirm(f'Erase {found["id"]}, "{title}", with its {counted(found["message_count"], "message")}?')
    server.call("DELETE", path_of(server, found), seconds=LONG_TIMEOUT_SECONDS)
    say(f"Erased {found['id']}.")
    listing = f"{server.workspace_path(workspace)}/conversations"
    if children := server.pages(listing, parent_id=found["id"])["data"]:
        say(f"Its subagents' conversations remain: {', '.join(it['id'] for it in children)}")
