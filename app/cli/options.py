"""The options and arguments that subcommands share."""

import click

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
workspace = click.option("-w", "--workspace", metavar="NAME", help="Default: the key's, else `default`.")
agent = click.option("-a", "--agent", metavar="NAME", help="Only this agent's.")
conversation_id = click.argument("conversation_id", metavar="ID")
assignments = click.argument("assignments", metavar="[FIELD=VALUE]...", nargs=-1)
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
