"""What `/metrics` counts."""

import sqlite3
from collections import Counter
from contextlib import closing

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.environment import eventually
from tests.support.replies import Error, Say, Tokens


def scrape(server):
    """Each sample by its name and its labels' values, in the order of their names."""
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return Counter(
        {
            (
                sample.name.removeprefix("cutline_"),
                *dict(sorted(sample.labels.items())).values(),
            ): sample.value
            for family in families
            for sample in family.samples
        }
    )


@pytest.fixture
def counted(secured):
    """How much a sample has grown since the test began."""
    before = scrape(secured)
    return lambda *sample: scrape(secured)[sample] - before[sample]


def test_an_answered_request_counts_under_its_route_with_its_tokens(secured, counted, converse, api):
    chat = converse(api, server=secured)

    chat.say(reply=Say("Hello", usage=Tokens(prompt=100, completion=7, cached=60)))

    assert counted("requests_total", f"/v1{chat.wire.PATH}", "200") == 1
    assert [counted("tokens_total", kind, "chat") for kind in ["prompt", "completion", "cached"]] == [
        100,
        7,
        60,
    ]
    assert counted("added_latency_seconds_count") == 1
    assert counted("added_latency_seconds_sum") > 0


@pytest.mark.parametrize(
    ("path", "route", "status"),
    [
        ("/w/chosen/a/chosen/v1/models", "/v1/models", "200"),
        ("/v1/models/chosen", "/v1/models/{rest}", "404"),
        ("/api/v1/workspaces/chosen/policy?chosen", "/api/v1/workspaces/{workspace}/policy", "200"),
        ("/console/chosen.js", "/console", "404"),
        ("/chosen", "other", "404"),
    ],
)
def test_a_label_holds_the_route_and_nothing_that_the_caller_chose(secured, counted, path, route, status):
    secured.http.get(path)
    assert counted("requests_total", route, status) == 1
    assert "chosen" not in secured.http.get("/metrics").text


def test_cuts_count_when_they_hide_more(secured, counted, converse):
    chat = converse(server=secured)
    chat.policy(keep_turns=1, step_turns=2)
    chat.talk(5)
    assert (counted("cuts_total", "automatic"), counted("cuts_total", "manual")) == (1, 0)

    chat.compact(dry_run=True)
    chat.compact()
    chat.say()
    assert (counted("cuts_total", "automatic"), counted("cuts_total", "manual")) == (1, 1)


def test_summaries_count_by_result_and_their_tokens_apart(start_server, converse, summarizer):
    chat = converse(server=start_server())
    chat.summarize_with(summarizer)
    chat.talk(2)
    summarizer.script(Error(), Say("A summary", usage=Tokens(prompt=50, completion=3)))

    assert [chat.compact()["status"] for _ in range(2)] == ["failed", "done"]

    samples = scrape(chat.server)
    assert (samples["summaries_total", "failed"], samples["summaries_total", "done"]) == (1, 1)
    assert samples["tokens_total", "prompt", "summarizer"] == 50
    assert samples["tokens_total", "prompt", "chat"] == sum(sent.tokens for sent in chat.model.requests)


def test_overflows_count_by_what_became_of_them(secured, counted, converse):
    chat = converse(server=secured)
    chat.talk(3, "word " * 100)
    overflow = Error(400, "The prompt is too long", "context_length_exceeded")

    chat.model.script(overflow)
    chat.say()
    chat.policy(auto_compact=False)
    chat.model.script(overflow)
    assert chat.post().status_code == 400

    assert (counted("overflows_total", "retried"), counted("overflows_total", "relayed")) == (1, 1)


def test_a_series_exists_before_its_first_event(secured):
    """Prometheus sees no increase in a series that first appears at 1."""
    assert scrape(secured).keys() >= {("summaries_total", "failed"), ("overflows_total", "relayed")}


def test_workers_share_a_conversation_and_any_of_them_reports_the_sum(start_server, converse):
    server = start_server(flags=["--workers", "2"], wait=False)
    # A connection that is kept open would stay with one worker.
    server.http.headers["connection"] = "close"
    chat = converse(server=server.wait_ready(), history="append")
    children = psutil.Process(server.process.pid).children()
    workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
    assert len(workers) == 2

    path = server.settings["database_url"].removeprefix("sqlite:///")
    for paused in workers:
        # A worker indexes after its reply. Paused in mid-write, it would keep the other from writing.
        with closing(sqlite3.connect(path, timeout=30)) as database:
            database.execute("BEGIN IMMEDIATE")
            paused.suspend()
            eventually(lambda paused=paused: paused.status() == psutil.STATUS_STOPPED, "the pause")
        chat.say()
        paused.resume()

    assert chat.model.last.turns == [1, 2]
    eventually(lambda: scrape(server)["requests_total", "/v1/chat/completions", "200"] == 2, "the sum")
    assert scrape(server)["added_latency_seconds_count",] == 2
