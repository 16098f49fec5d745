"""Finding a model's rates, and pricing a call by them."""

import random
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from genai_prices import UpdatePrices, Usage
from genai_prices.data_snapshot import DataSnapshot, get_snapshot
from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice
from pydantic import ValidationError

from app.core.prices import Price
from app.core.tokens import ReportedUsage
from app.upstream.tariffs import _converted, tariff_of, update_table

NOW = datetime(2026, 12, 15, 12, tzinfo=UTC)
MILLION_IN = ReportedUsage(1_000_000, 0)


def usd(model, usage=MILLION_IN, moment=NOW, prices=None, **options):
    tariff = tariff_of(prices or {}, model, moment.timestamp(), **options)
    return tariff and tariff.usd(usage)


def test_every_tabled_model_costs_what_the_tables_own_arithmetic_gives():
    rng, checked = random.Random(1), 0
    for model in (model for provider in get_snapshot().providers for model in provider.models):
        listed = model.get_prices(NOW)
        if listed.input_mtok is None or listed.output_mtok is None:
            continue
        prompt = rng.choice([900, 128_000, 200_000, 200_001, 272_001, 900_000])
        cached, written, hour, completion = prompt // 2, prompt // 4, prompt // 8, rng.randrange(5000)
        if listed.cache_write_1h_mtok is None:
            hour = 0
        theirs = Usage(
            input_tokens=prompt,
            output_tokens=completion,
            cache_read_tokens=cached,
            cache_write_tokens=written,
            cache_write_1h_tokens=hour,
        )
        ours = _converted(listed).usd(ReportedUsage(prompt, completion, cached, written, hour))
        assert ours == pytest.approx(float(listed.calc_price(theirs)["total_price"])), model.id
        checked += 1
    assert checked > 1000


def test_a_prompt_above_a_tier_pays_the_higher_rate_for_every_token():
    assert usd("claude-sonnet-4-5", ReportedUsage(200_000, 1000)) == pytest.approx(0.6 + 0.015)
    assert usd("claude-sonnet-4-5", ReportedUsage(200_001, 1000)) == pytest.approx(1.200006 + 0.0225)


def test_a_call_gets_the_price_of_its_day():
    assert usd("o3", moment=datetime(2025, 6, 9, 23, 59, 59, tzinfo=UTC)) == 10
    assert usd("o3", moment=datetime(2025, 6, 10, tzinfo=UTC)) == 2


def test_the_service_tier_sets_the_price():
    assert usd("gpt-5", service=(("service_tier", "flex"),)) == usd("gpt-5") / 2


def test_a_known_host_has_its_own_prices():
    assert usd("llama-3.3-70b-versatile", upstream_url="https://api.groq.com/openai/v1") == 0.59
    assert usd("llama-3.3-70b-versatile") is None
    assert usd("gpt-4o", upstream_url="https://api.anthropic.com/v1") is None


@pytest.mark.parametrize("model", ["house-model", "deepseek-r1:8b", ""])
def test_an_unknown_or_local_model_has_no_price(model):
    assert usd(model) is None


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1:11434", "localhost", "[::1]", "192.168.1.7", "ollama", "host.docker.internal", "gpu.local"],
)
def test_on_a_local_host_only_a_model_that_cannot_run_there_has_a_price(host):
    url = f"http://{host}/v1"
    for model in (
        "deepseek-r1",
        "deepseek-ai/DeepSeek-V3.2",
        "mistral-nemo",
        "openai/gpt-oss-120b",
        "kimi-k2.5",
    ):
        assert usd(model, upstream_url="https://gateway.example.com/v1")
        assert usd(model, upstream_url=url) is None
    for model in ("claude-haiku-4-5", "openai/gpt-4o", "deepseek/deepseek-chat", "mistral-large-latest"):
        assert usd(model, upstream_url=url) == usd(model) > 0


def test_an_update_replaces_the_table(monkeypatch):
    provider = replace(get_snapshot().find_provider(None, "openai", None), models=[])
    provider.models.append(
        ModelInfo("gpt-99", ClauseEquals("gpt-99"), prices=ModelPrice(input_mtok=Decimal(7)))
    )
    assert usd("gpt-99") is None
    try:
        monkeypatch.setattr(UpdatePrices, "fetch", lambda _: DataSnapshot([provider], from_auto_update=True))
        update_table()
        assert usd("gpt-99") == 7
    finally:
        monkeypatch.setattr(UpdatePrices, "fetch", lambda _: None)
        update_table()


def test_the_first_matching_glob_beats_the_table():
    prices = {"gpt-4*": Price(input=1, output=1), "*": Price(input=0, output=0)}
    assert (usd("gpt-4o", prices=prices), usd("gpt-5", prices=prices)) == (1, 0)


def test_a_rate_that_is_left_out_is_that_of_the_wider_kind():
    assert Price(input=2, output=9).rates() == (2, 2, 2, 2, 9)
    assert Price(input=2, output=9, cached=0, cache_write=3).rates() == (2, 0, 3, 3, 9)


@pytest.mark.parametrize("fields", [{"input": -1}, {"input": "1"}, {"input": float("nan")}, {"cache": 1}])
def test_a_bad_price_is_refused(fields):
    with pytest.raises(ValidationError):
        Price(**{"input": 1, "output": 1} | fields)


def test_contradictory_usage_makes_no_part_negative():
    assert usd("gpt-4o", ReportedUsage(1_000_000, 0, cached=3_000_000, cache_write=5)) == 1.25
