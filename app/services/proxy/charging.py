"""Charging a conversation for an exchange."""

import time

import xxhash

from app.core.planning.state import ExchangeStats
from app.core.savings import Observation, cache_life, cut_of, rewording_of
from app.dialects.base import member
from app.services.money.charges import for_request, for_summary
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import RetryState
from app.services.proxy.render import UpstreamRequest
from app.services.proxy.writer import SavedExchange
from app.services.runtime import Runtime
from app.store import charges
from app.store.charges import Payer
from app.store.db.database import Connection
from app.upstream.tariffs import Service, tariff_of

_SERVICE_FIELDS = ("service_tier", "speed")
_LONGEST_SERVICE = 40


def add_chat(
    connection: Connection,
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    sent: UpstreamRequest,
    stats: ExchangeStats,
    saved: SavedExchange,
) -> None:
    """Charge for a request that has just been saved, and for the summary that it waited for."""
    client, found, prices = request.client, sent.match, runtime.settings.prices
    pk = saved.conversation.pk if saved.conversation else None
    project = client.project or (saved.conversation.project if saved.conversation else None)
    payer = Payer(pk, client.workspace, client.agent, client.caller.key_id or "", client.run or "", project)
    before = (
        charges.latest(connection, pk).footprint if pk and found.conversation and not saved.side else None
    )
    now, turn = _observe(connection, runtime, request, sent, stats), found.last.turn

    upstream = runtime.upstreams.serving(request.model)
    tariff = tariff_of(prices, request.model, now.moment, upstream.url, _service(request))
    added = [for_request("side" if saved.side else "chat", turn, tariff, now, before)]
    if retry.summarizer_usage and (model := sent.policy.summarizer_model):
        tariff = tariff_of(prices, model, now.moment, runtime.upstreams.serving(model).url)
        added += [for_summary(model, turn, tariff, usage) for usage in retry.summarizer_usage]
    charges.add(connection, payer, now.moment, *added)


def _observe(
    connection: Connection,
    runtime: Runtime,
    request: ParsedRequest,
    sent: UpstreamRequest,
    stats: ExchangeStats,
) -> Observation:
    found, cut = sent.match, cut_of(stats)
    inserted = sum([insert.tokens for insert in found.rewording.inserts])
    whole = stats.overhead + found.last.total_tokens + inserted
    scope = request.client.workspace, request.client.agent
    head = found.conversation.head_position if found.conversation else -1
    return Observation(
        usage=stats.usage,
        moment=time.time(),
        model=request.model,
        instructions=stats.instructions_digest,
        tools=xxhash.xxh3_64_hexdigest(request.fields.get("tools", b"")),
        rewording=rewording_of(found.rewording),
        cut=cut,
        overhead=stats.overhead,
        whole=whole,
        sent=sent.tokens if cut else whole,
        extends=found.shared > head,
        cache_life=cache_life(request.dialect.api, stats.usage, lambda: b'"cache_control"' in sent.body),
        window=runtime.windows.of(connection, request.model, None, *scope).tokens if cut else None,
    )


def _service(request: ParsedRequest) -> Service:
    asked = [(name, member(request.fields, name)) for name in _SERVICE_FIELDS if name in request.fields]
    return tuple((name, value[:_LONGEST_SERVICE]) for name, value in asked if isinstance(value, str))
