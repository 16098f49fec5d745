"""Pricing the exchanges that were stored before charges were."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import json

from app.core.history.message import Api
from app.core.planning.state import ExchangeStats
from app.core.prices import Price
from app.core.savings import Footprint, Observation, cache_life, cut_of
from app.core.usage import decode_totals
from app.dialects.bills import Bill
from app.services.money.charges import for_request
from app.store.charges import Charge
from app.upstream.discovery import tabled_window

_STATS = json.Decoder(ExchangeStats)
_FOOTPRINT = json.Decoder(Footprint)


class OldExchange(NamedTuple):
    created_at: float
    turn: int
    position: int
    stats: bytes
    history_tokens: int
    """The estimate for the messages before the reply's last."""


def old_requests(
    prices: Mapping[str, Price],
    windows: Mapping[str, int],
    api: Api,
    created_at: float,
    exchanges: Iterable[OldExchange],
) -> Iterator[tuple[float, Charge]]:
    """Price a conversation's exchanges, given in the order in which they were stored, each with its time."""
    before, last = None, None
    for exchange in exchanges:
        # A fork copies its origin's exchanges, and a reworded reply its own. Each copy keeps the old time.
        if exchange.created_at < created_at or (last and exchange.created_at <= last.created_at):
            continue
        stats = _STATS.decode(exchange.stats)
        window = windows.get(stats.model) or tabled_window(stats.model)
        now = _observe(api, exchange, stats, before, not last or exchange.position > last.position, window)
        charge = for_request(prices, "chat", exchange.turn, _bill(stats, exchange.created_at), now, before)
        before, last = _FOOTPRINT.decode(charge.footprint) if charge.footprint else None, exchange
        yield exchange.created_at, charge


def old_summaries(totals: bytes, turn: int) -> list[Charge]:
    """Count a conversation's calls to the summarizer. Their model was not stored, so they have no price."""
    sums = decode_totals(totals).summarizer
    # Nor were their sizes, so the first carries the tokens of all.
    first = sums.prompt_tokens, sums.cached_tokens, 0, sums.completion_tokens
    counts = [(0, 0, 0, 0) if call else first for call in range(sums.requests)]
    return [Charge("summary", "", turn, *each, None, None) for each in counts]


def _bill(stats: ExchangeStats, moment: float) -> Bill:
    """Make up a bill with an exchange's counts. Its upstream was not stored."""
    usage = stats.usage
    details = {
        "cached_tokens": usage.cached,
        "cache_write_tokens": usage.cache_write,
        "cache_write_tokens_details": {"ttl_12h_tokens": usage.cache_write_hour},
    }
    counts = {
        "input_tokens": usage.prompt,
        "input_tokens_details": details,
        "output_tokens": usage.completion,
    }
    return Bill("responses", "", stats.model, moment, usage=counts)


def _observe(
    api: Api,
    exchange: OldExchange,
    stats: ExchangeStats,
    before: Footprint | None,
    extends: bool,
    window: int | None,
) -> Observation:
    cut, calibration = cut_of(stats), stats.state.calibration
    sent = whole = stats.overhead + exchange.history_tokens
    if cut and before and cut == before.cut and not stats.state.recall:
        sent = whole - (before.whole - before.sent)
    elif cut and stats.usage.prompt:
        # The estimate for what was sent was not stored, but the calibration that was made from it was.
        sent = round((stats.usage.prompt - calibration.offset) / calibration.scale)
    return Observation(
        usage=stats.usage,
        moment=exchange.created_at,
        model=stats.model,
        instructions=stats.instructions_digest,
        tools=stats.tools_digest,
        rewording="",
        cut=cut,
        overhead=stats.overhead,
        whole=whole,
        sent=sent,
        extends=extends,
        cache_life=cache_life(api, stats.usage, has_marks=lambda: False),
        window=window,
    )
