"""A benchmark's command line and its result: rows, printed as Markdown and saved as JSON."""

import argparse
import json
import math
import os
import platform
import statistics
import sys
import warnings
from collections.abc import Callable, Coroutine, Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import psutil
import uvloop

Row = dict[str, Any]


def run(
    name: str,
    parser: argparse.ArgumentParser,
    measure: Callable[[argparse.Namespace], Coroutine[None, None, list[Row]]],
) -> None:
    parser.add_argument("--out", type=Path, help="save the result here as JSON, with the table beside it")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sending a large body")
    rows = uvloop.run(measure(options))
    table = markdown(rows)
    print(table)
    if options.out:
        result = {"benchmark": name, "date": str(date.today()), "machine": _machine(), "rows": rows}
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.write_text(json.dumps(result, indent=1) + "\n")
        options.out.with_suffix(".md").write_text(table + "\n")


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def percentile(values: Iterable[float], share: float) -> float:
    """By nearest rank, so p99 of fewer than 100 values is the largest."""
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1]


def medians(rounds: Sequence[Row]) -> Row:
    return {column: statistics.median(row[column] for row in rounds) for column in rounds[0]}


def markdown(rows: Sequence[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    rules = ["---" if any(isinstance(row.get(column), str) for row in rows) else "--:" for column in columns]
    lines = [columns, rules, *([cell(row.get(column)) for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.3g}"


def _machine() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{os.cpu_count()} {platform.machine()} cores, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )
