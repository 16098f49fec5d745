"""Finding what a model charges: in `CUTLINE_PRICES`, or else in the genai-prices table."""

import contextlib
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from app.core.prices import Price, Tariff
from app.dialects.bills import Bill, Route
from app.dialects.content import count_at
from app.names import is_local

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices, UsageExtractor

Service = tuple[tuple[str, str], ...]
"""The fields that choose another price, such as `service_tier`, with their values."""

_KEY_OF = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_hour": "cache_write_1h_mtok",
}
_TOKEN_KINDS = ("input_audio", "input_image", "output_audio", "output_image", "output_reasoning")
_SEARCHES = ("web_searches", "storage_searches")
_FLAVORS: dict[Route, tuple[str, str]] = {
    "messages": ("anthropic", "default"),
    "audio": ("openai", "realtime"),
    "other": ("openai", "chat"),
}
# This matches the model families with published weights, except for names that only their makers' APIs use.
_OPEN_WEIGHTS = re.compile(
    r"deepseek(?!-chat$|-reasoner$)|(stral|xtral)(?!.*-latest$)|kimi|glm|minimax|^command|gpt-oss|whisper(?!-1)"
    r"|qwen|llama|gemma|distill|gguf",
    re.IGNORECASE,
)


def tariff_of(
    prices: Mapping[str, Price],
    model: str,
    moment: float,
    upstream_url: str = "",
    service: Service = (),
    served_by: str = "",
) -> Tariff | None:
    """Return a model's prices at a moment, or None if they are not known.

    `served_by` is the model that actually answered. Its prices are preferred, if it has any.
    """
    # A glob that matches both names, such as `*`, is not specific to the model that answered, so the
    # requested model's first glob is used instead.
    own = (glob for glob in prices if served_by and fnmatchcase(served_by, glob))
    glob = next(own, None)
    if glob is None or fnmatchcase(model, glob):
        glob = next((glob for glob in prices if fnmatchcase(model, glob)), None)
    if glob is not None:
        return Tariff([(0, prices[glob].rates())], is_configured=True)
    minute = int(moment // 60)
    if served_by and (tariff := _tariff_from_table(served_by, minute, upstream_url, service)):
        return tariff
    return (
        None
        if _is_self_hosted(served_by, upstream_url)
        else _tariff_from_table(model, minute, upstream_url, service)
    )


def units_in(bill: Bill) -> Mapping[str, float]:
    """Count a bill's audio and image tokens, searches and the like, under the table's names for them."""
    if extractor := _extractor(bill.route):
        # It raises for a usage that lacks the usual counts.
        with contextlib.suppress(ValueError):
            counted = extractor.extract({"usage": bill.usage, "response": {"usage": bill.usage}})[1]
            return {name: it for name, it in vars(counted).items() if count_at(it)} | bill.tool_calls
    return bill.tool_calls


def load_table() -> None:
    """Load the price table now, which takes a third of a second."""
    _table()


def update_table() -> None:
    """Replace the price table by the newest one that genai-prices publishes."""
    from genai_prices import UpdatePrices
    from genai_prices.data_snapshot import set_custom_snapshot

    set_custom_snapshot(UpdatePrices().fetch())
    for cached in (_entry, _extractor, _tariff_from_table):
        cached.cache_clear()


def _table() -> "DataSnapshot":
    # Imported here, since a deployment that states its prices never needs the table's memory.
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@lru_cache
def _extractor(route: Route) -> "UsageExtractor | None":
    provider, flavor = _FLAVORS.get(route, ("openai", route))
    extractors = _table().find_provider(None, provider, None).extractors or ()
    return next((each for each in extractors if each.api_flavor == flavor), None)


# The table's own arithmetic takes a third of a millisecond for each call, so only its rates are used.
@lru_cache(maxsize=1024)
def _tariff_from_table(model: str, minute: int, upstream_url: str, service: Service) -> Tariff | None:
    if not (entry := _entry(model, upstream_url)):
        return None
    listed = entry.get_prices(datetime.fromtimestamp(minute * 60, UTC), dict(service))
    if listed.input_mtok is None:
        # The table has no figures both for what is free and for what it does not know.
        return Tariff([(0, Price(input=0, output=0).rates())]) if model.endswith(":free") else None
    return _converted(listed)


@lru_cache(maxsize=1024)
def _entry(model: str, upstream_url: str) -> "ModelInfo | None":
    """Find a model among those of the upstream's provider or, behind an unknown host, by its name alone."""
    table, name = _table(), model.rpartition("/")[2]
    with contextlib.suppress(LookupError):
        provider = table.find_provider(None, None, upstream_url)
        return provider.find_model(model, all_providers=table.providers)
    # A tag, as in `deepseek-r1:8b`, names a local copy on any host.
    if ":" in model or _is_self_hosted(model, upstream_url):
        return None
    with contextlib.suppress(LookupError):
        maker = "openai" if name.startswith("text-embedding-") else None
        return table.find_provider_model(name, None, maker, None)[1]
    return None


def _is_self_hosted(model: str, upstream_url: str) -> bool:
    """Tell whether a local host runs this model itself, rather than being a gateway to a provider."""
    has_open_weights = _OPEN_WEIGHTS.search(model.rpartition("/")[2])
    return bool(has_open_weights) and is_local(urlsplit(upstream_url).hostname or "")


def _converted(listed: "ModelPrice") -> Tariff:
    stated = {kind: rate for kind, key in _KEY_OF.items() if (rate := getattr(listed, key)) is not None}
    sizes = {0, *(tier.start for rate in stated.values() for tier in getattr(rate, "tiers", ()))}
    tiers = []
    for size in sorted(sizes):
        rates = {"output": 0.0} | {kind: _rate_above(size, rate) for kind, rate in stated.items()}
        if "cache_write" in rates:
            # The table lacks OpenAI's rate for twelve hours. Like Anthropic's hour, it is twice the input's.
            rates.setdefault("cache_write_hour", 2 * rates["input"])
        tiers.append((size, Price(**rates).rates()))
    surcharges = {
        f"{kind}_tokens": (_rate_above(0, rate) - getattr(tiers[0][1], kind.partition("_")[0])) / 1e6
        for kind in _TOKEN_KINDS
        if (rate := getattr(listed, f"{kind}_mtok")) is not None
    }
    surcharges |= {
        it: _rate_above(0, rate) / 1000 for it in _SEARCHES if (rate := getattr(listed, f"{it}_kcount"))
    }
    return Tariff(tiers, _rate_above(0, listed.requests_kcount or Decimal(0)) / 1000, surcharges)


def _rate_above(size: int, rate: "Decimal | TieredPrices") -> float:
    if isinstance(rate, Decimal):
        return float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= size), rate.base))
