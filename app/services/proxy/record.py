"""The record step: storing a request and its reply in one transaction."""

from typing import NamedTuple

from msgspec.structs import replace

from app import jsontext, lanes, metrics
from app.core.history.message import ParsedMessage
from app.core.planning.state import ExchangeStats
from app.dialects.base import Dialect, Malformed, Reply
from app.dialects.redacting import MessageRedactor
from app.errors import DatabaseUnavailable, UnreadableReply
from app.lanes import Lane
from app.logs import log
from app.services.idempotency import RequestKey
from app.services.privacy.responses import redacted_response
from app.services.proxy.charging import add_chat
from app.services.proxy.client import SMALL_BYTES, SMALL_MESSAGES
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import RetryState
from app.services.proxy.render import UpstreamRequest
from app.services.proxy.writer import ExchangeWriter, SavedExchange
from app.services.runtime import Runtime
from app.services.transactions import after_commit
from app.store.db.database import Connection
from app.store.kept_responses import KeptResponse


class KeyedResponse(NamedTuple):
    """The response to a request that has an `Idempotency-Key`."""

    key: RequestKey
    content_type: bytes
    body: bytes


async def record(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    sent: UpstreamRequest,
    reply: Reply,
    keyed: KeyedResponse | None,
) -> str | None:
    """Store an exchange and its charge, and return its conversation's id.

    Returns None if nothing was stored, but the client should still get the reply.
    """
    metrics.count_tokens("chat", reply.usage)
    if retry.unstored:
        metrics.unstored.labels("relayed").inc()
        return None
    await lanes.yield_to_loop()
    parsed, bodies = _parsed(request.dialect, reply), [jsontext.dumps(each) for each in reply.messages]
    stats = _with_usage(sent, reply, parsed)
    writer = ExchangeWriter(runtime, request, sent.match, retry, stats, parsed, bodies, reply.id)

    def write(connection: Connection) -> SavedExchange:
        saved = writer.write(connection)
        add_chat(connection, runtime, request, retry, sent, stats, saved)
        if keyed and saved.conversation:
            key, content_type, body = keyed
            body = redacted_response(MessageRedactor(saved.conversation.redactions), body)
            kept = KeptResponse(saved.id, key.request_digest, stats.hidden_turns, content_type, body)
            runtime.kept_responses.keep(connection, key, saved.conversation.pk, kept)
        if limit := _confirmed_limit(retry, reply):
            runtime.windows.learn(connection, request.model, limit, request.client.caller)
        after_commit(connection, runtime.indexer.start_soon)
        return saved

    await lanes.yield_to_loop()
    try:
        saved = await runtime.transactions.persist(write, _lane(sent, bodies))
    except DatabaseUnavailable as error:
        result = "relayed" if runtime.last_known else "discarded"
        metrics.unstored.labels(result).inc()
        fields = {"result": result, "cause": error.cause, "in_doubt": error.in_doubt}
        log.error("reply not stored", extra={"fields": fields})
        if result == "discarded":
            raise
        return None
    before = sent.match.inherited
    if stats.hidden_turns > before.hidden_turns and stats.compaction_id == before.compaction_id:
        metrics.cuts.labels("automatic").inc()
    if not saved.conversation:
        return None
    if runtime.last_known:
        runtime.last_known.note(saved.conversation.pk)
    if sent.may_need_summary and not saved.side:
        await runtime.summaries.start_if_due(saved.conversation.pk, request.client.requester, sent.match.lane)
    return saved.id


def _lane(sent: UpstreamRequest, reply: list[bytes]) -> Lane:
    """Choose where to write. A small request may still have a large reply, or replace a long main branch."""
    replaced = sent.match.source.head_position - sent.match.shared if sent.match.source else 0
    is_large = replaced > SMALL_MESSAGES or sum(map(len, reply)) > SMALL_BYTES
    return lanes.LARGE_CHAT if is_large else sent.match.lane


def _with_usage(sent: UpstreamRequest, reply: Reply, parsed: list[ParsedMessage]) -> ExchangeStats:
    """Add a reply's usage to its request's stats, and use it to calibrate the token estimates."""
    state = sent.stats.state
    # A provider that runs tools of its own reports all its rounds as one prompt, which is not what was sent.
    if not (reply.usage.context or any(message.has("other") for message in parsed)):
        calibration = state.calibration.corrected(sent.tokens, reply.usage.prompt, sent.unsized)
        state = replace(state, calibration=calibration)
    return replace(sent.stats, state=state, usage=reply.usage)


def _parsed(dialect: Dialect, reply: Reply) -> list[ParsedMessage]:
    fault = "holds no message"
    try:
        if parsed := [dialect.parse(message) for message in reply.messages]:
            return parsed
    except Malformed as malformed:
        fault = f"is malformed (message{malformed.where} {malformed.problem})"
    raise UnreadableReply(f"The upstream's reply {fault}, so it was not stored.")


def _confirmed_limit(retry: RetryState, reply: Reply) -> int | None:
    """Return the window that the refusals stated, unless the model has just accepted a larger prompt."""
    limit, taken = retry.unconfirmed_limit, reply.usage.context or reply.usage.prompt or 0
    return limit if limit and taken <= limit else None
