"""`cutline policy` and `simulate`."""

import json
from collections.abc import Callable, Sequence

import click

from app.cli import options
from app.cli.assignments import parse_assignments
from app.cli.finding import find_server
from app.cli.ids import conversation_path
from app.cli.rest import LONG_TIMEOUT_SECONDS, Server, segment
from app.cli.terminal import dollars, plain, print_json, print_table, waiting

_VALUE_CHARACTERS = 44
_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "requests": ("Requests", "{:,}".format),
    "context_window": ("Window, in tokens", "{:,}".format),
    "cuts": ("Cuts", "{:,}".format),
    "largest_prompt": ("Largest prompt, in tokens", "{:,}".format),
    "input_cost": ("Input cost, against the full history", "{:.2f}".format),
    "usd": ("Cost", dollars),
    "user_messages_kept": ("User messages still sent", "{:.0%}".format),
}


@click.command()
@options.assignments
@click.option("-w", "--workspace", metavar="NAME", help="This workspace's level, or the one to look in.")
@click.option("-a", "--agent", metavar="NAME", help="This agent's level.")
@click.option("-c", "--conversation", metavar="ID", help="This conversation's level.")
@click.option("--reset", metavar="FIELD", multiple=True, help="Let a field be inherited again. Repeatable.")
@options.as_json
def policy(
    assignments: Sequence[str],
    workspace: str | None,
    agent: str | None,
    conversation: str | None,
    reset: Sequence[str],
    as_json: bool,
) -> None:
    """Show or change the policy.

    It is the global one, unless a level is named.

    \b
    Examples:
      cutline policy
      cutline policy --agent codex context_window=64000 digest=true
      cutline policy --conversation trip --reset keep_turns
    """
    fields, server = parse_assignments(assignments), find_server()
    path = f"{_level_path(server, workspace, agent, conversation)}/policy"
    resolved = server.call("PATCH", path, fields) if fields else server.call("GET", path)
    for name in reset:
        resolved = server.call("DELETE", f"{path}/{segment(name)}")
    if as_json:
        print_json(resolved)
        return
    rows = [(name, it["source"], _value_cell(it["value"])) for name, it in resolved.items()]
    print_table(["Field", "Set by", "Value"], rows)


def _level_path(server: Server, workspace: str | None, agent: str | None, conversation: str | None) -> str:
    if agent is not None and conversation is not None:
        raise click.UsageError("Give --agent or --conversation, not both.")
    if conversation is not None:
        return conversation_path(server, workspace, conversation)
    if agent is not None:
        return f"{server.workspace_path(workspace)}/agents/{segment(agent)}"
    return "" if workspace is None else server.workspace_path(workspace)


def _value_cell(value: object) -> str:
    return plain(value if isinstance(value, str) else json.dumps(value), _VALUE_CHARACTERS)


@click.command()
@options.conversation_id
@options.assignments
@options.workspace
@options.as_json
def simulate(conversation_id: str, assignments: Sequence[str], workspace: str | None, as_json: bool) -> None:
    """Estimate what another policy would have done to a conversation.

    It changes nothing and calls no model.

    \b
    Examples:
      cutline simulate trip context_window=16000 digest=true
      cutline simulate trip keep_turns=10 --json
    """
    fields, server = parse_assignments(assignments), find_server()
    path = f"{conversation_path(server, workspace, conversation_id)}/simulate"
    with waiting("Replaying the conversation"):
        tried = server.call("POST", path, {"policy": fields}, seconds=LONG_TIMEOUT_SECONDS)
        columns = {">In force": tried}
        if fields and not as_json:
            columns = {
                ">In force": server.call("POST", path, {}, seconds=LONG_TIMEOUT_SECONDS),
                ">Changed": tried,
            }
    if as_json:
        print_json(tried)
        return
    rows = [
        (label, *(None if it.get(name) is None else formatter(it[name]) for it in columns.values()))
        for name, (label, formatter) in _FIGURES.items()
    ]
    print_table(["Estimated", *columns], rows)
