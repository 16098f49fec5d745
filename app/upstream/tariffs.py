"""Finding what a model charges: in `CUTLINE_PRICES`, or else in the genai-prices table."""

import contextlib
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from app.core.prices import Price, Tariff

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

Service = tuple[tuple[str, str], ...]
"""The request's fields that choose another price, such as `service_tier`, with their values."""

_KEY_OF = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_hour": "cache_write_1h_mtok",
}


def tariff_of(
    prices: Mapping[str, Price], model: str, moment: float, upstream_url: str = "", service: Service = ()
) -> Tariff | None:
    """Return what a model charged at a moment. None if that is not known."""
    for glob, price in prices.items():
        if fnmatchcase(model, glob):
            return Tariff([(0, price.rates())])
    return _tabled(model, int(moment // 60), upstream_url, service)


def load_table() -> None:
    """Load the price table now, which takes a third of a second."""
    _entry("", "")


# The table's own arithmetic takes a third of a millisecond for each call, so only its rates are used.
@lru_cache(maxsize=1024)
def _tabled(model: str, minute: int, upstream_url: str, service: Service) -> Tariff | None:
    if not (entry := _entry(model, upstream_url)):
        return None
    listed = entry.get_prices(datetime.fromtimestamp(minute * 60, UTC), dict(service))
    if listed.input_mtok is None or listed.output_mtok is None:
        # The table has no figures both for what is free and for what it does not know.
        return Tariff([(0, Price(input=0, output=0).rates())]) if model.endswith(":free") else None
    return _converted(listed)


@lru_cache(maxsize=1024)
def _entry(model: str, upstream_url: str) -> "ModelInfo | None":
    """Find a model among those of the upstream's provider or, behind an unknown host, by its name alone."""
    # Imported here, since a deployment that states its prices never needs the table's memory.
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    with contextlib.suppress(LookupError):
        provider = table.find_provider(None, None, upstream_url)
        return provider.find_model(model, all_providers=table.providers)
    # A tag, as in `deepseek-r1:8b`, names a local copy, for which its maker's price is not paid.
    if ":" not in model:
        with contextlib.suppress(LookupError):
            return table.find_provider_model(model.rpartition("/")[2], None, None, None)[1]
    return None


def _converted(listed: "ModelPrice") -> Tariff:
    stated = {kind: rate for kind, key in _KEY_OF.items() if (rate := getattr(listed, key)) is not None}
    sizes = {0, *(tier.start for rate in stated.values() for tier in getattr(rate, "tiers", ()))}
    tiers = [
        (size, Price(**{kind: _above(size, rate) for kind, rate in stated.items()}).rates())
        for size in sorted(sizes)
    ]
    return Tariff(tiers, _above(0, listed.requests_kcount or Decimal(0)) / 1000)


def _above(size: int, rate: "Decimal | TieredPrices") -> float:
    if isinstance(rate, Decimal):
        return float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= size), rate.base))
