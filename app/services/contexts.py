"""Showing what the model still sees, and what it was last measured at."""

from app import jsontext, views
from app.core import boundary, usage
from app.dialects import DIALECTS
from app.dialects.context import render
from app.dialects.parsing import Instructions
from app.services import branches
from app.services.access import ConversationRef
from app.services.pages import Page, moment
from app.services.windows import Windows
from app.store import conversations, exchanges
from app.store.database import Connection


def context(
    connection: Connection, windows: Windows, ref: ConversationRef, include_messages: bool
) -> views.Context:
    standing = branches.standing(connection, windows, ref.find(connection))
    conversation, branch, plan = standing.conversation, standing.branch, standing.plan
    instructions = Instructions.decode(conversations.instructions_of(connection, conversation.pk))
    bodies = []
    if include_messages:
        outgoing = render(DIALECTS[conversation.api], plan, signed_over=branch.signed_over(plan))
        bodies = [*instructions.messages, *outgoing.bodies]
    return views.Context(
        messages=[jsontext.loads(body) for body in bodies],
        instructions=instructions.field_value,
        boundary=boundary.describe(plan, branch.job.error if branch.job else None),
        action="compact" if plan.situation.policy.effective_strategy == "summarize" else "clear",
    )


def measured(connection: Connection, windows: Windows, ref: ConversationRef) -> views.Usage:
    standing = branches.standing(connection, windows, ref.find(connection))
    return usage.report(standing.plan, standing.latest, standing.window.source, standing.conversation.totals)


def exchanges_of(
    connection: Connection, ref: ConversationRef, newest_first: bool, page: Page
) -> views.ExchangeList:
    start = page.next_position(newest_first)
    found = exchanges.page(connection, ref.find(connection).pk, start, newest_first, page.limit + 1)
    found, cursor = page.cut(found, lambda exchange: exchange.anchor.position)
    rows = [
        views.Exchange(
            message_id=exchange.anchor.id,
            turn=exchange.anchor.turn,
            model=(outcome := exchange.outcome).model,
            prompt_tokens=outcome.usage.prompt,
            completion_tokens=outcome.usage.completion,
            cached_tokens=outcome.usage.cached,
            hidden_turns=outcome.hidden_turns,
            shortened_messages=outcome.shortened_messages,
            compaction_id=str(outcome.compaction_id) if outcome.compaction_id else None,
            created_at=moment(exchange.created_at),
        )
        for exchange in found
    ]
    return views.ExchangeList(rows, cursor)
