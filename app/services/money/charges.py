"""Pricing each call as it is stored, so that it keeps the price of its day."""

import time
from collections.abc import Mapping, Sequence

from msgspec import json
from msgspec.structs import replace

from app.core.planning.summaries import SummaryTask
from app.core.prices import Price, Tariff
from app.core.savings import Footprint, Observation, compare
from app.core.tokens import ReportedUsage
from app.store import charges
from app.store.charges import Charge, Kind, Payer
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.upstream.tariffs import tariff_of


def for_request(
    kind: Kind, turn: int, tariff: Tariff | None, now: Observation, before: Footprint | None
) -> Charge:
    """Price a client's request, as it was and as it would have been without Cutline."""
    usage = now.usage
    uncut, cache_break, footprint = compare(now, before)
    usd, without = (tariff.usd(usage), tariff.usd(uncut)) if tariff else (None, None)
    reason, lost = cache_break or (None, None)
    lost_usd = None
    if tariff and lost and usd is not None:
        lost_usd = usd - (tariff.usd(_with_cached(usage, lost)) or 0)
    encoded = json.encode(footprint) if footprint else None
    return Charge(kind, now.model, turn, *_tokens(usage), usd, without, reason, lost, lost_usd, encoded)


def for_summary(model: str, turn: int, tariff: Tariff | None, usage: ReportedUsage) -> Charge:
    """Price a call to the summarizer, which nobody would have made without Cutline."""
    usd = tariff.usd(usage) if tariff else None
    return Charge("summary", model, turn, *_tokens(usage), usd, None if usd is None else 0)


def add_summary(
    connection: Connection,
    prices: Mapping[str, Price],
    conversation: ConversationRecord,
    task: SummaryTask,
    used: Sequence[ReportedUsage],
    upstream_url: str = "",
) -> None:
    """Charge a conversation for a background summary's calls, under the key and run of its last request."""
    model, now = task.policy.summarizer_model or "", time.time()
    latest = charges.latest(connection, conversation.pk)
    scope = conversation.workspace, conversation.agent
    payer = Payer(conversation.pk, *scope, latest.key_id, latest.run, conversation.project)
    tariff = tariff_of(prices, model, now, upstream_url)
    charges.add(connection, payer, now, *[for_summary(model, conversation.turns, tariff, it) for it in used])


def _tokens(usage: ReportedUsage) -> tuple[int, int, int, int]:
    return usage.prompt or 0, usage.cached or 0, usage.cache_write or 0, usage.completion or 0


def _with_cached(usage: ReportedUsage, more: int) -> ReportedUsage:
    """Return the usage of a call that read more tokens from the cache, and so wrote fewer."""
    written = max((usage.cache_write or 0) - more, 0)
    return replace(usage, cached=(usage.cached or 0) + more, cache_write=written)
