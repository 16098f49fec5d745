"""Draws CPU per request from the rows of the peers benchmark."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.harness.results import Row, cell
from benchmarks.peers import CPU

CUTLINE_COLOUR = "#0b6e69"
PEER_COLOUR = "#a3abb3"


def draw_chart(rows: list[Row], path: Path) -> None:
    clients = max(row["Clients"] for row in rows)
    rows = [row for row in rows if row["Clients"] == clients]
    workloads = list(dict.fromkeys(row["Workload"] for row in rows))
    figure = Figure(figsize=(11, 2.9), layout="constrained")
    figure.suptitle(f"CPU milliseconds per request, {clients} conversations at once (less is better)")
    panels = figure.subplots(1, len(workloads), sharey=True, squeeze=False)[0]
    for panel, workload in zip(panels, workloads, strict=True):
        costs = {row["Proxy"]: row[CPU] for row in rows if row["Workload"] == workload}
        colours = [CUTLINE_COLOUR if proxy.startswith("Cutline") else PEER_COLOUR for proxy in costs]
        bars = panel.barh(list(costs), list(costs.values()), color=colours)
        panel.bar_label(bars, [cell(cost) for cost in costs.values()], padding=3)
        panel.set(title=workload, xticks=[], xlim=(0, 1.25 * max(costs.values())))
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    # With fixed ids and no date, the same rows give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "cutline"}):
        figure.savefig(path, metadata={"Date": None})
