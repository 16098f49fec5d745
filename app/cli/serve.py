"""The flags of `cutline serve`. The work is in `server.py`, which is imported only when it is needed."""

import os
from collections.abc import Sequence

import click

from app.cli.assignments import parse_assignments
from app.cli.environment import override

_SETTING_OF = {"upstream": "upstream_url"}


class _Serve(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Accept an unambiguous prefix of a long flag in place of the whole flag."""
        flags = [flag for param in self.get_params(ctx) for flag in param.opts]

        def whole(argument: str) -> str:
            start, sign, value = argument.partition("=")
            candidates = [flag for flag in flags if flag.startswith(start)] if start.startswith("--") else []
            # `--po` and `--p` mean `--port`, although `--policy` starts the same way.
            candidates = [flag for flag in candidates if flag != "--policy"] or candidates
            return candidates[0] + sign + value if len(candidates) == 1 else argument

        return super().parse_args(ctx, [whole(argument) for argument in args])


@click.command(cls=_Serve)
@click.option("--host", metavar="ADDRESS", help="The address to listen on. Default: 127.0.0.1.")
@click.option("--port", metavar="N", help="Default: 8700.")
@click.option("--upstream", metavar="URL", help="The LLM API's base URL. Default: OpenAI's.")
@click.option("--database-url", metavar="URL", help="Default: a SQLite file in your data folder.")
@click.option("--workers", metavar="N", help="Processes to run. Default: 1.")
@click.option("--policy", metavar="FIELD=VALUE", multiple=True, help="Replace a default. Repeatable.")
@click.option("--demo", is_flag=True, help="Use a built-in stand-in model, with no key or network.")
@click.option("--no-auth", is_flag=True, help="Serve beyond loopback without an admin key.")
def serve(policy: Sequence[str], **flags: str | bool | None) -> None:
    """Run the proxy, the REST API and the console.

    Other settings are CUTLINE_* variables, in the environment or in a .env file.

    \b
    Examples:
      cutline serve --demo
      cutline serve --upstream http://localhost:11434/v1 --policy digest=true
    """
    for name, value in flags.items():
        if value is None or value is False:
            continue
        # An unset shell variable would otherwise select the default upstream or database.
        if not str(value).strip():
            raise click.ClickException(f"--{name.replace('_', '-')} is empty")
        # Workers are new processes, which get their settings through the environment.
        override(os.environ, {f"CUTLINE_{_SETTING_OF.get(name, name).upper()}": str(value)})
    defaults = parse_assignments(policy)

    from app.cli import server

    server.start(defaults)
