"""Exchanges that the first release stored are priced when its database is opened."""

import shutil

import pytest

from tests.released.calls import DATABASE
from tests.released.postgres_copy import copy_to_postgres
from tests.released.stories import WORKSPACE
from tests.support.checks import ok
from tests.support.marks import on_both_databases

PRICES = {"*": {"input": 2, "cached": 0.5, "output": 8}}


@on_both_databases
def test_old_exchanges_are_priced_once_and_old_summaries_counted(
    start_server, new_database, database, tmp_path
):
    url = f"sqlite:///{shutil.copy(DATABASE, tmp_path)}"
    if database == "postgres":
        copy_to_postgres(url.removeprefix("sqlite:///"), url := new_database())
    http, path = start_server(database_url=url, prices=PRICES).http, f"/api/v1/workspaces/{WORKSPACE}"

    costs = {}
    for conversation in ok(http.get(f"{path}/conversations"))["data"]:
        usage, cost = (
            ok(http.get(f"{path}/conversations/{conversation['id']}/{it}")) for it in ("usage", "cost")
        )
        sums, summaries = usage["totals"], usage["summarizer_totals"]["requests"]
        fresh = sums["prompt_tokens"] - sums["cached_tokens"]
        millionths = fresh * 2 + sums["cached_tokens"] * 0.5 + sums["completion_tokens"] * 8
        assert cost["usd"] == pytest.approx(millionths / 1e6)
        assert (cost["requests"], cost["unpriced_requests"]) == (sums["requests"] + summaries, summaries)
        assert cost["summarizer_usd"] == (None if summaries else 0)
        costs[conversation["id"]] = cost

    assert costs["media-chat"]["usd_without_cutline"] == costs["media-chat"]["usd"]
    assert costs["grown"]["usd_without_cutline"] != costs["grown"]["usd"]
    assert {it["cause"] for it in costs["grown"]["cache_breaks"]} == {"cut"}
    assert ok(http.get(f"{path}/report"))["total"]["usd"] == pytest.approx(
        sum(it["usd"] for it in costs.values())
    )
