"""The `cutline` command. A subcommand imports what is slow only when it runs, so the others start quickly."""

import sys

import click

from app.cli.serve import serve

_INTERRUPTED = 130


@click.group(commands=[serve], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cutline", message="%(version)s")
def cutline() -> None:
    """A context-managing proxy for LLM APIs."""


def main() -> None:
    """Run the command. Whatever stops it is told in one line."""
    try:
        sys.exit(cutline.main(prog_name="cutline", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        click.echo(f"cutline: {' '.join(error.format_message().split())}", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(_INTERRUPTED)
