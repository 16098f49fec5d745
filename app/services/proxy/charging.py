"""Charging a conversation for an exchange."""

import time

import xxhash

from app.core.planning.state import ExchangeStats
from app.core.savings import Observation, cache_life, cut_of, rewording_of
from app.services.money.charges import for_call, for_request
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import RetryState
from app.services.proxy.render import UpstreamRequest
from app.services.proxy.writer import SavedExchange
from app.services.runtime import Runtime
from app.services.transactions import after_commit
from app.store import charges
from app.store.db.database import Connection


def add_chat(
    connection: Connection,
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    sent: UpstreamRequest,
    stats: ExchangeStats,
    saved: SavedExchange,
) -> None:
    """Charge for a request that has just been saved, and for the calls that were made on the way to it."""
    payer, found, prices = request.client.payer, sent.match, runtime.settings.prices
    before, turn = None, found.last.turn
    if conversation := saved.conversation:
        payer = payer._replace(conversation=conversation.pk, project=payer.project or conversation.project)
        if found.conversation and not saved.side:
            before = charges.latest(connection, conversation.pk).footprint
    *earlier, bill = retry.uncharged
    for each in earlier:
        charges.add(connection, payer, each.moment, for_call(prices, each, turn))
    now = _observe(connection, runtime, request, sent, stats)
    charge = for_request(prices, "side" if saved.side else "chat", turn, bill, now, before)
    charges.add(connection, payer, bill.moment, charge)
    after_commit(connection, retry.uncharged.clear)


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
