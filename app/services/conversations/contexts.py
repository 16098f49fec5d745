"""Showing what the model is sent of a conversation, and the usage that the upstream reported."""

from msgspec.structs import asdict

from app import jsontext
from app.core import usage
from app.core.planning import layout, planner
from app.dialects import DIALECTS
from app.dialects.messages.thinking import ThinkingFilter
from app.dialects.rendering import render_messages
from app.dialects.requests import Instructions
from app.services.access import ConversationRef
from app.services.conversations import boundary
from app.services.money.reports import spending
from app.services.pages import Page, moment
from app.services.runtime import Runtime
from app.store import charges, conversations, exchanges
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.views import context as views


async def context(runtime: Runtime, ref: ConversationRef, include_messages: bool) -> views.Context:
    """Show what the next request would carry before its new turn."""

    def read(connection: Connection) -> views.Context:
        conversation = ref.find(connection)
        snapshot = runtime.snapshots.between_requests(connection, conversation)
        dialect, plan = DIALECTS[conversation.api], planner.plan(snapshot.input)
        instructions = Instructions.decode(conversations.instructions_of(connection, conversation.pk))
        bodies = []
        if include_messages:
            filters = dialect.signs_thinking and not snapshot.keeps_thinking
            thinking = ThinkingFilter(plan, snapshot.exchanges) if filters else None
            bodies = [*instructions.messages, *render_messages(dialect, plan, None, thinking).bodies]
        return views.Context(
            messages=[jsontext.loads(body) for body in bodies],
            instructions=instructions.field_value,
            boundary=boundary.describe(plan, snapshot.job.error if snapshot.job else None),
            action="compact" if plan.input.policy.effective_strategy == "summarize" else "clear",
        )

    return await runtime.transactions.read(read)


async def measured(runtime: Runtime, ref: ConversationRef) -> views.Usage:
    """Show how full the window is, and the conversation's totals."""
    return await runtime.transactions.read(lambda it: _usage(it, runtime, ref.find(it)))


async def status(runtime: Runtime, ref: ConversationRef) -> views.Status:
    def read(connection: Connection) -> views.Status:
        conversation = ref.find(connection)
        pk, latest = conversation.pk, exchanges.decode(conversation.latest)
        cuts, last = exchanges.cuts_by_run(connection, pk), charges.latest(connection, pk).footprint
        scope = conversation.workspace, conversation.agent
        return views.Status(
            usage=_usage(connection, runtime, conversation),
            cost=spending(charges.total(charges.by_kind(connection, pk).values())),
            cuts=cuts.total(),
            cuts_in_last_run=cuts[conversation.run] if conversation.run else 0,
            uncut_tokens=last.prompt + last.withheld if last else None,
            model_window=runtime.windows.of(connection, latest.model, None, *scope, latest.upstream).tokens,
        )

    return await runtime.transactions.read(read)


def _usage(connection: Connection, runtime: Runtime, conversation: ConversationRecord) -> views.Usage:
    snapshot = runtime.snapshots.between_requests(connection, conversation)
    plan = planner.plan(snapshot.input)
    full = usage.fullness(plan, exchanges.decode(conversation.latest))
    totals = usage.decode_totals(conversation.totals)
    return views.Usage(
        state=full.state,
        used_tokens=full.used_tokens,
        context_window=snapshot.window.tokens,
        context_window_source=snapshot.window.source,
        compact_at_tokens=planner.next_cut(plan),
        compact_at_turn=layout.next_cut_by_turns(plan.input.policy, plan.input.current),
        percent=full.percent,
        level=full.level,
        prompt_tokens=full.last.prompt,
        completion_tokens=full.last.completion,
        cached_tokens=full.last.cached,
        totals=views.TokenTotals(**asdict(totals.chat)),
        summarizer_totals=views.TokenTotals(**asdict(totals.summarizer)),
    )


async def exchanges_of(
    runtime: Runtime, ref: ConversationRef, newest_first: bool, page: Page, chapter: int | None
) -> views.ExchangeList:
    start = page.next_position(newest_first)

    def read(connection: Connection) -> list[exchanges.ExchangeRecord]:
        conversation = ref.find(connection)
        closed = conversation.closed(chapter)
        return exchanges.page(connection, conversation.pk, closed, start, newest_first, page.limit + 1)

    found = await runtime.transactions.read(read)
    found, cursor = page.cut(found, lambda exchange: exchange.anchor.position)
    rows = [
        views.Exchange(
            message_id=exchange.anchor.id,
            turn=exchange.anchor.turn,
            model=(stats := exchange.stats).model,
            prompt_tokens=stats.usage.prompt,
            completion_tokens=stats.usage.completion,
            cached_tokens=stats.usage.cached,
            hidden_turns=stats.hidden_turns,
            hidden_steps=stats.hidden_steps,
            shortened_messages=stats.shortened_messages,
            compaction_id=str(stats.compaction_id) if stats.compaction_id else None,
            created_at=moment(exchange.created_at),
        )
        for exchange in found
    ]
    return views.ExchangeList(rows, cursor)
