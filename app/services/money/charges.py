"""Pricing each call when it is stored, so that later price changes do not affect it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, json
from msgspec.structs import replace

from app import jsontext
from app.core.prices import Price, Tariff
from app.core.savings import Footprint, Observation, compare
from app.core.tokens import ReportedUsage
from app.dialects.bills import Bill
from app.dialects.usage import stated_cost
from app.store.charges import Charge, Kind
from app.upstream.tariffs import tariff_of, units_in

Prices = Mapping[str, Price]

# Typical price ratios between kinds of token. They split a provider's stated cost if no price is known.
_USUAL_RATIOS = Tariff([(0, Price(input=1, cached=0.1, cache_write=1.25, output=5).rates())])
_LARGEST_STORED_CALL = 16_000
_FEW_TOKENS = 10


class Call(Struct, omit_defaults=True):
    """A bill, and how it would have differed without Cutline. Stored as JSON while it has no price."""

    bill: Bill
    sent: ReportedUsage = ReportedUsage()
    without_cutline: Sequence[ReportedUsage] = ()
    """The calls that would have been made in place of `sent`. Empty if there is no difference."""
    lost_tokens: int = 0
    """How many more tokens would have been read from the cache without a cache break."""


class Dollars(NamedTuple):
    """What a call cost, what it would have cost without Cutline, and what its cache break cost."""

    usd: float
    usd_without_cutline: float
    lost_usd: float | None


def for_call(prices: Prices, bill: Bill, turn: int) -> Charge:
    """Price a summary, or another call for which no saving is estimated."""
    return _charge(prices, "summary" if bill.is_summary else "other", turn, Call(bill))


def for_request(
    prices: Prices, kind: Kind, turn: int, bill: Bill, now: Observation, before: Footprint | None
) -> Charge:
    """Price a client's request, as it was and as it would have been without Cutline."""
    uncut, compaction, cache_break, footprint = compare(now, before)
    reason, lost = cache_break or (None, None)
    instead = [compaction, uncut] if compaction else [uncut]
    charge = _charge(prices, kind, turn, Call(bill, now.usage, instead, lost or 0))
    encoded = json.encode(footprint) if footprint else None
    return charge._replace(break_reason=reason, lost_tokens=lost, footprint=encoded)


def price(prices: Prices, call: Call, rounds: Sequence[tuple[str, ReportedUsage]]) -> Dollars | None:
    """Price a call, given its bill's rounds. None if its usage or a model's price is not known."""
    bill, tariff = call.bill, tariff_for(prices, call.bill)
    usd, scale = _by_tokens(prices, bill, rounds, tariff), 1.0
    stated, is_whole = (None, False) if tariff and tariff.is_configured else stated_cost(bill.usage)
    if stated is not None and is_whole:
        if tariff and usd:
            # A stated cost above the listed one holds fees, which do not grow with the prompt.
            scale = min(stated / usd, 1)
        else:
            tariff, scale = _USUAL_RATIOS, stated / (_USUAL_RATIOS.usd(call.sent) or 1)
        usd = stated
    elif usd is None or not tariff:
        return None
    else:
        usd += stated or 0
    as_sent = tariff.usd(call.sent)
    more = sum(map(tariff.usd, call.without_cutline)) - as_sent if call.without_cutline else 0
    lost = as_sent - tariff.usd(_with_cached(call.sent, call.lost_tokens)) if call.lost_tokens else None
    return Dollars(usd, 0 if bill.is_summary else max(usd + scale * more, 0), lost and scale * lost)


def tariff_for(prices: Prices, bill: Bill, model: str = "") -> Tariff | None:
    """Return the tariff of a round's own model, or else of the model that served a call or was asked for."""
    service = tuple(bill.service.items())
    if model:
        return tariff_of(prices, model, bill.moment, bill.upstream, service)
    return tariff_of(prices, bill.model, bill.moment, bill.upstream, service, bill.served_by)


def against_budget(prices: Prices, bill: Bill, usd: float | None) -> float:
    """Return the amount to count against a budget: the price, plus an estimate for unreported usage."""
    tariff = tariff_for(prices, bill)
    if not (tariff and bill.estimate):
        return usd or 0
    output = bill.estimate.completion or 0
    if usd is None:
        return tariff.usd(
            replace(bill.reported, completion=output) if bill.reported.prompt else bill.estimate
        )
    # A stream that the client abandoned has reported its prompt tokens, but not its output.
    is_unreported = output > _FEW_TOKENS and not bill.has_output
    return usd + tariff.usd(ReportedUsage(0, output)) if is_unreported else usd


def _charge(prices: Prices, kind: Kind, turn: int, call: Call) -> Charge:
    """Build a call's charge. If its price is unknown, keep the call in it, where possible, to price later."""
    bill, rounds = call.bill, call.bill.rounds()
    counts = [(it.prompt or 0, it.cached or 0, it.cache_write or 0, it.completion or 0) for _, it in rounds]
    prompt, cached, written, completion = map(sum, zip(*counts, strict=True))
    charge = Charge(kind, bill.model, turn, prompt, cached, written, completion, None, None, call_id=bill.id)
    if dollars := price(prices, call, rounds):
        return charge._replace(**dollars._asdict())
    if not (_are_known(rounds) and bill.upstream and (bill.model or bill.served_by)):
        return charge
    encoded = jsontext.dumps(call)
    # The usage is the upstream's own JSON. Half a surrogate pair in it could not be decoded again.
    if len(encoded) > _LARGEST_STORED_CALL or b"\\ud" in encoded:
        return charge
    models = jsontext.dumps([bill.upstream, bill.model, bill.served_by]).decode()
    return charge._replace(unpriced_model=models, unpriced_call=encoded)


def _are_known(rounds: Sequence[tuple[str, ReportedUsage]]) -> bool:
    return any(it.prompt for _, it in rounds) and all(it.completion is not None for _, it in rounds)


def _by_tokens(
    prices: Prices, bill: Bill, rounds: Sequence[tuple[str, ReportedUsage]], tariff: Tariff | None
) -> float | None:
    """Price a call from its token counts and surcharges. Returns None if a count or a price is unknown."""
    if not tariff or not _are_known(rounds):
        return None
    units = units_in(bill) if tariff.surcharges else {}
    usd = sum([rate * units.get(unit, 0) for unit, rate in tariff.surcharges.items()])
    for model, tokens in rounds:
        if not (own := tariff_for(prices, bill, model) if model else tariff):
            return None
        usd += own.usd(tokens)
    return max(usd, 0)


def _with_cached(usage: ReportedUsage, more: int) -> ReportedUsage:
    """Return the usage of a call that read more tokens from the cache, and so wrote fewer."""
    written = max((usage.cache_write or 0) - more, 0)
    return replace(usage, cached=(usage.cached or 0) + more, cache_write=written)
