"""The prepare step, which is the exchange's one read: match, load, plan, recall and render."""

import dataclasses
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from app import jsontext, lanes
from app.core.cuts import Summary
from app.core.history.branch import History
from app.core.history.rewording import Reanchored
from app.core.planning import planner
from app.core.planning.given import RefusedAttempt
from app.core.planning.state import AttachmentLimits, ExchangeStats
from app.core.recall.selection import Recalled, recall
from app.core.tokens import ReportedUsage
from app.core.window import Refusal
from app.dialects.base import member
from app.dialects.bills import Bill
from app.dialects.messages.thinking import binds_thinking
from app.errors import Conflict, DatabaseUnavailable, Invalid
from app.services.last_known import LastKnown
from app.services.proxy.match import ConversationMatch, Lookup, look_up, match
from app.services.proxy.outage import clears_by_turn
from app.services.proxy.parse import ParsedRequest, Unmanaged
from app.services.proxy.render import UpstreamRequest, render
from app.services.runtime import Runtime
from app.services.snapshots import ConversationSnapshot, PlanContext
from app.store import conversations, unindexed
from app.store.db.database import Connection

# During an outage, the end of a conversation's previous request is looked for among this many messages.
_RECENT_MESSAGES = 100


@dataclass(slots=True)
class RetryState:
    """What a request has learned from its earlier attempts."""

    refused: RefusedAttempt | None = None
    allowance: AttachmentLimits | None = None
    """The upstream's limits on attachments and bytes, as far as its refusals have shown them."""
    refusals: list[Refusal] = field(default_factory=list)
    unconfirmed_limit: int | None = None
    """The window that the refusals state. It is stored only if a request within it then succeeds."""
    conversation: int | None = None
    """The primary key of the conversation that the request was first matched to."""
    unstored: bool = False
    """Whether the request is answered without being stored, because the database is unavailable."""
    thinking_refused: bool = False
    """Whether the upstream has refused thinking blocks that were kept.

    Without this, a model that also demands those blocks would be retried forever.
    """
    summary: Summary | None = None
    """A summary that was written for a conversation that is not stored yet."""
    uncharged: list[Bill] = field(default_factory=list)
    """The calls that were made for the request and are not charged yet, oldest first."""

    @property
    def summarizer_usage(self) -> list[ReportedUsage]:
        return [bill.reported for bill in self.uncharged if bill.is_summary]


async def prepare(runtime: Runtime, request: ParsedRequest, retry: RetryState) -> UpstreamRequest:
    """Decide what goes upstream. Raises Unmanaged for a request that holds only instructions.

    If the database cannot store the reply, this raises DatabaseUnavailable. With `CUTLINE_ON_OUTAGE=relay` it
    sets `retry.unstored` and continues instead.
    """
    try:
        await runtime.transactions.health.require_writable()
        outgoing = await prepare_from_database(runtime, request, retry)
    except DatabaseUnavailable:
        # A client that sends only new messages never resends this turn, so it would be lost for good.
        if not runtime.last_known or request.history is None:
            raise
        retry.unstored = True
        try:
            # A database that takes no writes may still answer reads.
            return await prepare_from_database(runtime, request, retry)
        except DatabaseUnavailable as error:
            return await _prepare_from_copy(runtime, runtime.last_known, request, retry, error)
    if not retry.conversation and outgoing.match.origin:
        retry.conversation = outgoing.match.origin.pk
    return outgoing


async def prepare_from_database(
    runtime: Runtime, request: ParsedRequest, retry: RetryState
) -> UpstreamRequest:
    """Prepare a request, whether or not its reply could be stored."""

    def prepare_if_quick(connection: Connection) -> UpstreamRequest | None:
        lookup = look_up(connection, runtime, request)
        # Searching messages for redacted texts takes longer than the event loop can spare.
        is_quick = lookup.is_exact and not (lookup.conversation and lookup.conversation.redactions)
        return _prepare_in(runtime, request, retry, lookup, connection) if is_quick else None

    # The stored messages that an edit or a rewrite is compared with may be far larger than the request.
    if request.lane is lanes.LOOP and (
        outgoing := await runtime.transactions.read(prepare_if_quick, lanes.LOOP)
    ):
        return outgoing
    return await runtime.transactions.read(
        partial(_prepare_in, runtime, request, retry, None), request.thread_lane
    )


def _prepare_in(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, lookup: Lookup | None, connection: Connection
) -> UpstreamRequest:
    # A retry must not bring a deleted conversation back with the history that it holds.
    if retry.conversation and not conversations.by_pk(connection, retry.conversation):
        raise Conflict("The conversation was deleted while this request waited.", code="conversation_deleted")
    found, history = match(connection, runtime, request, lookup)
    snapshot = load(connection, runtime, request, found, history, retry)
    plan, indexed = planner.plan(snapshot.input), found.shared
    if found.source and plan.input.policy.recall_tokens:
        first_unindexed = unindexed.first_position(connection, found.source.pk)
        indexed = indexed if first_unindexed is None else min(indexed, first_unindexed)
    return render(runtime, request, found, snapshot, plan, recall(plan, indexed))


async def _prepare_from_copy(
    runtime: Runtime, last_known: LastKnown, request: ParsedRequest, retry: RetryState, outage: Exception
) -> UpstreamRequest:
    """Prepare a request from the in-memory copy of the database. Raises `outage` if there is no copy."""
    if not (copy := last_known.copy) or not request.history:
        raise outage
    owner = (*request.owner.values(), request.conversation_id or "")
    recent = reversed(request.history.metas[-_RECENT_MESSAGES:])
    unstored = next(filter(None, [last_known.unstored.get((*owner, meta.id)) for meta in recent]), None)

    def read(connection: Connection) -> UpstreamRequest:
        found, history = match(connection, runtime, request, has_messages=False)
        found = dataclasses.replace(found, inherited=unstored or found.inherited)
        moved = None
        if found.source and not history.holds(found.source.head):
            moved = clears_by_turn(connection, request, found.source, history)
        snapshot = load(connection, runtime, request, found, history, retry, moved)
        return render(runtime, request, found, snapshot, planner.plan(snapshot.input), Recalled())

    outgoing = await lanes.CHAT.run(partial(copy.read, read))
    last_known.unstored[*owner, outgoing.match.last.id] = outgoing.stats
    return outgoing


def load(
    connection: Connection,
    runtime: Runtime,
    request: ParsedRequest,
    found: ConversationMatch,
    history: History,
    retry: RetryState,
    reanchored: Reanchored | None = None,
) -> ConversationSnapshot:
    """Read the policy, the window, and the cuts and pins that apply to a request's history."""
    client = request.client
    if not history:
        if not request.instructions:
            raise Invalid(request.dialect.messages_field, "must hold at least one message")
        raise Unmanaged(request.model)
    own = runtime.policies.own_layer(connection, client.workspace, client.agent, client.run, found.origin)
    policy = runtime.policies.in_force(connection, client.workspace, client.agent, own, found.client)
    if found.side and not found.shared:
        # No summary of the main branch covers this side request, and none is written for it.
        policy = policy.model_copy(update={"summarizer_model": None})
    state = found.inherited.state
    thinking = _thinking_rules(runtime, request)
    stats = ExchangeStats(
        keeps_thinking=thinking.keeps_all,
        opens_with_thinking=thinking.opens_turn,
        model=request.model,
        overhead=found.instructions.tokens() + request.tool_tokens,
        reply_cap=request.reply_cap,
        state=state if found.inherited.model == request.model else replace(state, fingerprint=""),
    )
    context = PlanContext(
        client.workspace,
        found.id,
        client.agent,
        request.dialect.api,
        found.client,
        policy,
        stats,
        found.redactions,
    )
    snapshot = runtime.snapshots.load(
        connection, context, history, history.last.turn, found.source, reanchored
    )
    plan_input = snapshot.input
    plan_input.unstored_summary, plan_input.refused, plan_input.allowance = (
        retry.summary,
        retry.refused,
        retry.allowance,
    )
    if retry.allowance or state.allowance:
        plan_input.other_bytes = max(len(client.body) - sum(map(len, request.bodies)), 0)
    return snapshot


class _ThinkingRules(NamedTuple):
    """What a cut must do with a request's thinking blocks."""

    keeps_all: bool = False
    opens_turn: bool = False


def _thinking_rules(runtime: Runtime, request: ParsedRequest) -> _ThinkingRules:
    """Work out the rules from the model's name, the request's budget and the model's earlier refusals."""
    if not request.dialect.signs_thinking:
        return _ThinkingRules()
    has_budget = jsontext.as_object(member(request.fields, "thinking")).get("type") == "enabled"
    binds = runtime.caches.binding_thinking.get(request.model)
    keeps = not (binds_thinking(request.model, has_budget) if binds is None else binds)
    return _ThinkingRules(keeps, opens_turn=keeps and (has_budget or binds is False))
