"""Adding up charges, for a conversation or across a workspace."""

from dataclasses import asdict
from typing import Any

from app import lanes
from app.core.savings import REASONS
from app.services.access import ConversationRef
from app.services.pages import Page, moment
from app.services.runtime import Runtime
from app.store import charges, keys
from app.store.charges import DAY_SECONDS, BreakRecord, Period, Sums
from app.store.db.database import Connection
from app.views import money as views

# Dollars are rounded to this many places, which hides floating-point noise and is finer than any price.
DECIMALS = 10


async def cost(runtime: Runtime, ref: ConversationRef) -> views.Cost:
    def read(connection: Connection) -> views.Cost:
        pk = ref.find(connection).pk
        kinds = charges.by_kind(connection, pk)
        return views.Cost(
            **asdict(spending(charges.total(kinds.values()))),
            summarizer_usd=spending(kinds.get("summary", Sums())).usd,
            cache_breaks=[_cache_break(record) for record in charges.breaks(connection, pk)],
        )

    return await runtime.transactions.read(read)


async def report(
    runtime: Runtime,
    workspace: str,
    by: views.Grouping,
    period: tuple[float | None, float | None],
    page: Page,
    *,
    agent: str | None,
    run: str | None,
) -> views.Report:
    """Sum a workspace's charges by group, over a period that includes its start and excludes its end."""
    start = page.number() or 0

    def read(connection: Connection) -> views.Report:
        column = "key_id" if by == "key" else by
        groups = charges.grouped(connection, workspace, column, Period(*period), agent=agent, run=run)
        names = keys.names(connection, workspace) if by == "key" else {}
        order = sorted(
            groups, key=lambda group: (() if by == "day" else _costliest_first(groups[group]), group or "")
        )
        stop = start + page.limit
        rows = [
            views.ReportRow(**asdict(spending(groups[it])), group=_label(by, it), name=names.get(it))
            for it in order[start:stop]
        ]
        cursor = str(stop) if stop < len(order) else None
        return views.Report(rows, cursor, spending(charges.total(groups.values())))

    return await runtime.transactions.read(read, lanes.SCAN)


async def runs(
    runtime: Runtime, workspace: str, agent: str | None, prefix: str, page: Page
) -> views.AgentRunList:
    start = page.number() or 0
    found = await runtime.transactions.read(
        lambda connection: charges.runs(connection, workspace, agent, prefix, start, page.limit + 1),
        lanes.SCAN,
    )
    rows = [views.AgentRun(run_id, moment(at)) for run_id, at in found]
    return views.AgentRunList(*page.cut(rows, lambda _: start + page.limit))


def _costliest_first(sums: Sums) -> tuple[float, ...]:
    """Return a sort key that puts the most dollars first, and among equals the most tokens."""
    return -sums.usd, -sums.prompt_tokens - sums.completion_tokens


def _label(by: views.Grouping, group: Any) -> str | None:
    return moment(group * DAY_SECONDS).date().isoformat() if by == "day" else group or None


def spending(sums: Sums) -> views.Spending:
    known = sums.priced or not sums.requests
    return views.Spending(
        requests=sums.requests,
        unpriced_requests=sums.requests - sums.priced,
        prompt_tokens=sums.prompt_tokens,
        cached_tokens=sums.cached_tokens,
        cache_write_tokens=sums.cache_write_tokens,
        completion_tokens=sums.completion_tokens,
        usd=round(sums.usd, DECIMALS) if known else None,
        usd_without_cutline=round(sums.usd_without_cutline, DECIMALS) if known else None,
    )


def _cache_break(record: BreakRecord) -> views.CacheBreak:
    usd = record.lost_usd and round(record.lost_usd, DECIMALS)
    cause, detail = REASONS[record.reason]
    return views.CacheBreak(cause, detail, record.turn, record.lost_tokens, usd, moment(record.created_at))
