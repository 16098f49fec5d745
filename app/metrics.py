"""Prometheus metrics. No label holds a name or a text that a caller chose."""

import os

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


def exposition() -> bytes:
    if SHARED_FOLDER not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
