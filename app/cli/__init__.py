"""The `cutline` command.

Each subcommand imports its slow dependencies only when it runs, so that the others start quickly.
"""

import io
import sys

import click

from app.cli.console import console
from app.cli.conversations import export, ls, rm, show
from app.cli.cuts import compact, undo
from app.cli.keys import keys
from app.cli.policies import policy, simulate
from app.cli.privacy import erase, redact
from app.cli.report import report
from app.cli.run import run
from app.cli.serve import serve
from app.cli.status import status
from app.cli.terminal import notice

_INTERRUPTED = 130


@click.group(
    commands=[
        serve,
        run,
        status,
        console,
        ls,
        show,
        export,
        rm,
        redact,
        erase,
        compact,
        undo,
        policy,
        simulate,
        report,
        keys,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="cutline", message="%(version)s")
def cutline() -> None:
    """A context-managing proxy for LLM APIs.

    `serve` and `run` start it. The other commands call the server at CUTLINE_URL, with the key in
    CUTLINE_KEY. Without that, they call the server on this machine, or else open its database.

    For an ID, give the id, a unique start of it, or `last`.
    """


def main() -> None:
    """Run the command, and report a usage error or a failure as one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        sys.exit(cutline.main(prog_name="cutline", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        notice(error.format_message())
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(_INTERRUPTED)
