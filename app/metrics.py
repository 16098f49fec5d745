"""Prometheus metrics. No label holds message text, and each label has a bounded number of values."""

import os
from collections.abc import Sequence

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from app.core.tokens import ReportedUsage

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

requests = Counter("cutline_requests", "HTTP requests.", ["route", "status"])
added_latency = Histogram(
    "cutline_added_latency_seconds",
    "Time that an answered request spent in Cutline, before and after its upstream call.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
)
cuts = Counter("cutline_cuts", "Cuts that hid more turns.", ["kind"])
summaries = Counter("cutline_summaries", "Attempts at a summary.", ["result"])
overflows = Counter("cutline_overflows", "Overflow errors from upstreams.", ["result"])
outages = Counter("cutline_database_outages", "Times that the database was found unavailable.")
unstored = Counter("cutline_unstored_replies", "Replies that an outage kept from being stored.", ["result"])
_tokens = Counter("cutline_tokens", "Tokens that upstreams reported.", ["use", "kind"])
_token_counters = {
    use: [_tokens.labels(use, kind) for kind in ("prompt", "completion", "cached")]
    for use in ("chat", "summarizer")
}
first_byte = Histogram(
    "cutline_upstream_first_byte_seconds",
    "Time from sending a call to the start of the upstream's response.",
    ["upstream"],
    buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180),
)
_PAYER = ["workspace", "model"]
_usd = Counter("cutline_cost_usd", "Dollars that calls cost.", _PAYER)
_unpriced = Counter("cutline_unpriced_calls", "Calls that had no price.", _PAYER)
_billed = Counter("cutline_billed_tokens", "Tokens that calls were billed for.", [*_PAYER, "kind"])
_BILLED_KINDS = ("prompt", "cached", "cache_write", "completion")
_MOST_WORKSPACES, _MOST_MODELS, _MOST_PAIRS = 100, 50, 500
_OTHER = "(other)"
_workspaces, _models = set[str](), set[str]()
_by_payer: dict[tuple[str, str], list[Counter]] = {}
# Prometheus sees no increase in a series that first appears at 1, so each starts at 0.
for _counter, _labels in (
    (cuts, ("automatic", "manual")),
    (summaries, ("done", "failed")),
    (overflows, ("retried", "relayed")),
    (unstored, ("relayed", "discarded")),
):
    for _label in _labels:
        _counter.labels(_label)


def count_tokens(use: str, usage: ReportedUsage) -> None:
    for counter, count in zip(
        _token_counters[use], (usage.prompt, usage.completion, usage.cached), strict=True
    ):
        if count:
            counter.inc(count)


def count_charge(workspace: str, model: str, usd: float | None, tokens: Sequence[int]) -> None:
    """Count a call's dollars, and its prompt, cached, cache-write and completion tokens."""
    counters = _by_payer.get((workspace, model)) or _counters_for(workspace, model)
    for counter, amount in zip(counters, (usd, usd is None, *tokens), strict=True):
        if amount:
            counter.inc(amount)


def _counters_for(workspace: str, model: str) -> list[Counter]:
    """Return the counters for a workspace and a model.

    Callers choose these names, so only a limited number get their own labels. The rest share `(other)`.
    """
    labels = (
        _bounded_label(workspace, _workspaces, _MOST_WORKSPACES),
        _bounded_label(model, _models, _MOST_MODELS),
    )
    if labels not in _by_payer and len(_by_payer) >= _MOST_PAIRS:
        labels = labels[0], _OTHER
    if labels not in _by_payer:
        billed = [_billed.labels(*labels, kind) for kind in _BILLED_KINDS]
        _by_payer[labels] = [_usd.labels(*labels), _unpriced.labels(*labels), *billed]
    return _by_payer[labels]


def _bounded_label(name: str, known: set[str], most: int) -> str:
    if len(known) < most:
        known.add(name)
    return name if name in known else _OTHER


def exposition() -> bytes:
    if SHARED_FOLDER not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
