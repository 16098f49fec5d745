"""Printing to the terminal.

All text from a conversation passes through here, so that its control codes never reach the terminal.
"""

import json
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import click

# These are control codes, lone surrogates, and the characters that change the direction of a line.
_UNSAFE_CATEGORIES = ("Cc", "Cs")
_UNSAFE_DIRECTIONS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
_ANY_WIDTH = 10_000
_NARROWEST_TEXT = 30
_TAB_WIDTH = 4


def plain(text: object, longest: int | None = None) -> str:
    """Return text for a table cell or a title: safe, single-spaced, and at most `longest` characters long."""
    line = " ".join(str(text).split())
    if longest and len(line) > longest:
        line = line[: longest - 1] + "…"
    return _safe_line(line)


def _safe_line(text: str) -> str:
    """Return text as one line, with unsafe characters replaced.

    Spaces are kept, because they may be indentation or part of a path. A line break or a tab becomes a space.
    """
    first, *rest = text.splitlines() or [""]
    line = " ".join(filter(None, [first, *map(str.strip, rest)])).replace("\t", " ").rstrip(" ")
    return "".join("\N{REPLACEMENT CHARACTER}" if _is_unsafe(character) else character for character in line)


def _is_unsafe(character: str) -> bool:
    category, direction = unicodedata.category(character), unicodedata.bidirectional(character)
    return category in _UNSAFE_CATEGORIES or direction in _UNSAFE_DIRECTIONS


def say(text: str = "") -> None:
    """Print one line on standard output."""
    click.echo(_safe_line(text))


def say_lines(text: str) -> None:
    """Print a text of several lines, and keep their indentation."""
    for line in text.splitlines():
        content = line.lstrip(" \t")
        say(line.removesuffix(content).expandtabs(_TAB_WIDTH) + content)


def notice(text: str) -> None:
    """Print a message on standard error, so that it stays out of the output that a script reads."""
    click.echo(f"cutline: {_safe_line(text)}", err=True)


def confirm(question: str) -> None:
    """Ask before something that cannot be undone, and stop the command unless the answer is yes."""
    with suppress(click.Abort):
        if click.confirm(_safe_line(question), err=True):
            return
    raise click.ClickException("Nothing was changed. Answer y, or pass --yes.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, header: bool = True) -> None:
    """Print rows as a table. A column whose name starts with `>` holds figures, and is right-aligned.

    Ids and figures are never truncated. Text in the last column wraps, or goes under its row if the terminal
    leaves too little room for it.
    """
    from rich.cells import cell_len

    cells = [["-" if cell is None else plain(cell) for cell in row] for row in rows]
    *widths, last = (max(map(cell_len, column)) for column in zip(columns, *cells, strict=True))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _ANY_WIDTH
    if columns[-1].startswith(">"):
        lines = _table_lines(columns, cells, header, _ANY_WIDTH)
    elif width - sum(widths) - 2 * len(widths) >= min(last, _NARROWEST_TEXT):
        lines = _table_lines(columns, cells, header, width)
    else:
        lines = _table_lines(columns[:-1], [row[:-1] for row in cells], header, _ANY_WIDTH)
        lines[header:] = [f"{line}\n    {row[-1]}" for line, row in zip(lines[header:], cells, strict=True)]
    click.echo("\n".join(lines))


def _table_lines(
    columns: Sequence[str], cells: Sequence[Sequence[str]], header: bool, width: int
) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=header, header_style="bold")
    for name in columns:
        table.add_column(
            name.removeprefix(">"),
            justify="right" if name.startswith(">") else "left",
            no_wrap=name != columns[-1],
            overflow="fold",
        )
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(width=width)
    with console.capture() as captured:
        console.print(table)
    return [line.rstrip() for line in captured.get().splitlines()]


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Show a spinner and the elapsed time while the block runs, if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = SpinnerColumn(), what, TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        progress.add_task(what, total=None)
        yield


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def local_time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return "<$0.0001" if 0 < usd < 0.00005 else f"${usd:,.{4 if 0 < usd < 10 else 2}f}"


def cost_cell(sums: Mapping[str, Any], name: str = "usd") -> str:
    """Format a sum of dollars. A plus sign after it shows that unpriced requests are not included."""
    return dollars(sums[name]) + ("+" if sums["unpriced_requests"] and sums[name] is not None else "")


def bill(sums: Mapping[str, Any]) -> str:
    """Describe what some requests cost, how many had no price, and what they would cost without Cutline."""
    usd, without, unpriced = sums["usd"], sums["usd_without_cutline"], sums["unpriced_requests"]
    if usd is None:
        return f"{counted(unpriced, 'request')} with no known price (see CUTLINE_PRICES)."
    spent = f"{dollars(usd)} for {counted(sums['requests'] - unpriced, 'request')}"
    if unpriced:
        spent += f", and {unpriced:,} more with no known price"
    if dollars(without) == dollars(usd):
        return f"{spent}. Without Cutline, an estimated {dollars(without)} too."
    verdict = "saved" if without > usd else "added"
    difference = dollars(abs(without - usd))
    return f"{spent}. Without Cutline, an estimated {dollars(without)}: it {verdict} about {difference}."
