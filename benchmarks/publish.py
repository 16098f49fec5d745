"""Writes saved results into the tables of docs/benchmarks*.md."""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.harness.results import markdown
from benchmarks.peers import overview

PAGES = sorted((Path(__file__).parents[1] / "docs").glob("benchmarks*.md"))


def publish(files: list[Path], pages: list[Path]) -> None:
    """Replace each benchmark's table with the rows of all its files, in order. Other tables stay."""
    results: dict[str, list[Any]] = defaultdict(list)
    for file in files:
        result = json.loads(file.read_text())
        results[result["benchmark"]].append(result)

    for name, runs in results.items():
        page = next((each for each in pages if f"<!-- /{name} -->" in each.read_text()), None)
        if page is None:
            sys.exit(f"No page has a place for the table of {name}")
        rows = [row for result in runs for row in result["rows"]]
        if name == "peers":
            rows = overview(rows)
        sources = "; ".join(dict.fromkeys(f"{result['date']} on {result['machine']}" for result in runs))
        before, opening, rest = page.read_text().partition(f"<!-- {name} -->")
        _, closing, after = rest.partition(f"<!-- /{name} -->")
        page.write_text(f"{before}{opening}\n\n{markdown(rows)}\n\nMeasured {sources}.\n\n{closing}{after}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="JSON files that `--out` saved")
    parser.add_argument("--page", type=Path, help="write to this page alone")
    options = parser.parse_args()
    publish(options.results, [options.page] if options.page else PAGES)
