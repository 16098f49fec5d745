"""The flags of `cutline run`. The work is in `running.py`, which is imported only when it is needed."""

import sys
from collections.abc import Sequence

import click

from app.cli import options
from app.cli.assignments import parse_assignments


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--upstream", metavar="URL", help="The LLM API's base URL. Default: the one the agent uses.")
@click.option(
    "--policy",
    metavar="FIELD=VALUE",
    multiple=True,
    help="Replace a default. Repeatable.",
)
@options.workspace
@click.option("--all-projects", is_flag=True, help="Let the agent search its history in every project.")
@click.argument("agent", metavar="AGENT", type=click.Choice(["claude", "codex", "opencode", "aider"]))
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
def run(
    upstream: str | None,
    policy: Sequence[str],
    workspace: str | None,
    all_projects: bool,
    agent: str,
    arguments: Sequence[str],
) -> None:
    """Start a coding agent through Cutline, and print its cost.

    AGENT is claude, codex, opencode or aider. It keeps its own sign-in and provider, and none of its files
    is changed. The server is the one at CUTLINE_URL, or else a private one that ends with the agent.
    Cutline's options go before the agent's name. A --policy stays with the run's conversations.

    \b
    Examples:
      cutline run claude
      cutline run codex exec "Fix the failing test"
      cutline run --policy context_window=100000 aider --model sonnet
    """
    from app.cli.running import AgentRun

    if "retention_days" in (fields := parse_assignments(policy)):
        raise click.UsageError(
            "--policy cannot set retention_days, which erases conversations. Use `cutline policy` for that."
        )
    sys.exit(AgentRun(agent, arguments, upstream, fields, workspace, all_projects).execute())
