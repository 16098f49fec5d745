"""Writes saved results into the tables and the chart of docs/benchmarks.md."""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.chart import draw_chart
from benchmarks.harness.results import markdown

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"


def publish(files: list[Path], page: Path) -> None:
    """A table holds the rows of all its benchmark's files, in order. Other tables stay as they are."""
    results: dict[str, list[Any]] = defaultdict(list)
    for file in files:
        result = json.loads(file.read_text())
        results[result["benchmark"]].append(result)

    text = page.read_text()
    for name, runs in results.items():
        rows = [row for result in runs for row in result["rows"]]
        sources = "; ".join(dict.fromkeys(f"{result['date']} on {result['machine']}" for result in runs))
        before, opening, rest = text.partition(f"<!-- {name} -->")
        _, closing, after = rest.partition(f"<!-- /{name} -->")
        if not closing:
            sys.exit(f"{page} has no place for the table of {name}")
        text = f"{before}{opening}\n\n{markdown(rows)}\n\nMeasured {sources}.\n\n{closing}{after}"
        if name == "peers":
            draw_chart(rows, page.with_suffix(".svg"))
    page.write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="JSON files that `--out` saved")
    parser.add_argument("--page", type=Path, default=PAGE)
    options = parser.parse_args()
    publish(options.results, options.page)
