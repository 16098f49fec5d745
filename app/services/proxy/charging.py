"""Charging a conversation for an exchange."""

import time
from math import inf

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
    """Charge for a request that has just been saved, and for its earlier attempts and summaries."""
    payer, found, prices = request.client.payer, sent.match, runtime.settings.prices
    before, turn = None, found.last.turn
    if conversation := saved.conversation:
        payer = payer.within(conversation)
        if found.conversation:
            before = charges.latest(connection, conversation.pk).footprint
    *earlier, bill = retry.uncharged
    for each in earlier:
        runtime.ledger.add(connection, payer, each, for_call(prices, each, turn))
    now = _observe(connection, runtime, request, sent, stats, before.compacted if before else 0)
    if saved.side:
        charge = for_request(prices, "side", turn, bill, now._replace(compacts_at=inf), None)
    else:
        charge = for_request(prices, "chat", turn, bill, now, before)
    runtime.ledger.add(connection, payer, bill, charge)
    after_commit(connection, retry.uncharged.clear)


def _observe(
    connection: Connection,
    runtime: Runtime,
    request: ParsedRequest,
    sent: UpstreamRequest,
    stats: ExchangeStats,
    compacted: int,
) -> Observation:
    """Collect the facts about a request from which its saving and any cache break are calculated."""
    found, cut = sent.match, cut_of(stats)
    inserted = sum([insert.tokens for insert in found.rewording.inserts])
    whole = stats.overhead + found.last.total_tokens + inserted
    scope = request.client.workspace, request.client.agent
    head = found.conversation.head_position if found.conversation else -1
    window = runtime.windows.of(connection, request.model, None, *scope).tokens if cut else None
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
        window=window,
        compacts_at=found.client.compaction_size(window),
        compacted=compacted,
    )
