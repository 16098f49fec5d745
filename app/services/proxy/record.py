"""The record step: storing a request with its reply. One write makes both visible."""

from dataclasses import replace
from typing import NamedTuple

from app import jsontext, metrics, workload
from app.core.history.message import ParsedMessage
from app.dialects.base import Dialect, Malformed, Reply
from app.errors import DatabaseUnavailable, UnreadableReply
from app.logs import log
from app.services.drafts import drafted
from app.services.idempotency import RequestKey
from app.services.proxy.attempts import RetryState
from app.services.proxy.charging import add_chat
from app.services.proxy.deleted import forks_from_deleted
from app.services.proxy.filing import Filed, Filing, TwinAnswered, final_stats, new_messages
from app.services.proxy.match import new_id
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest
from app.services.runtime import Runtime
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
    """Store an exchange, and give its conversation's id. None: the client is to get its reply unstored."""
    metrics.count_tokens("chat", reply.usage)
    try:
        filed = await _store(runtime, request, retry, sent, reply, keyed)
    except DatabaseUnavailable as error:
        result = "relayed" if runtime.last_known else "discarded"
        metrics.unstored.labels(result).inc()
        fields = {"result": result, "cause": error.cause, "in_doubt": error.in_doubt}
        log.error("reply not stored", extra={"fields": fields})
        if result == "discarded":
            raise
        return None
    if runtime.last_known and filed.conversation:
        runtime.last_known.note(filed.conversation.pk)
    return filed.id if filed.conversation else None


def _parsed(dialect: Dialect, reply: Reply) -> list[ParsedMessage]:
    fault = "holds no message"
    try:
        if parsed := [dialect.parse(message) for message in reply.messages]:
            return parsed
    except Malformed as malformed:
        fault = f"is malformed (message{malformed.where} {malformed.problem})"
    raise UnreadableReply(f"The upstream's reply {fault}, so it was not stored.")


def _confirmed_limit(retry: RetryState, reply: Reply) -> int | None:
    """Give the window that the refusals stated, unless the model has just taken a larger prompt."""
    limit, taken = retry.unconfirmed_limit, reply.usage.context or reply.usage.prompt or 0
    return limit if limit and taken <= limit else None


async def _store(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    sent: UpstreamRequest,
    reply: Reply,
    keyed: KeyedResponse | None,
) -> Filed:
    found, dialect = sent.match, request.dialect
    parsed = _parsed(dialect, reply)
    stats = final_stats(sent, reply, parsed)
    bodies = [jsontext.dumps(message) for message in reply.messages]
    batch, keys = await new_messages(request, found, bodies)
    await workload.keep_in_step()
    async with drafted(runtime.transactions, batch, patient=True) as draft:
        filing = Filing(
            runtime,
            request,
            found,
            retry,
            stats,
            parsed,
            bodies,
            reply.id,
            keys,
            draft,
            sent.may_need_summary,
        )

        def write(connection: Connection) -> Filed:
            filed = Filed(found.id) if forks_from_deleted(connection, found) else filing.write(connection)
            add_chat(connection, runtime, request, retry, sent, stats, filed)
            if keyed and filed.conversation:
                key, content_type, body = keyed
                kept = KeptResponse(filed.id, key.request_digest, stats.hidden_turns, content_type, body)
                runtime.kept_responses.keep(connection, key, filed.conversation.pk, kept)
            if limit := _confirmed_limit(retry, reply):
                runtime.windows.learn(connection, request.model, limit, request.client.caller)
            return filed

        try:
            filed = await runtime.transactions.persist(write)
        except TwinAnswered as twin:
            fork = replace(found, id=new_id(), conversation=None, forked_from=twin.conversation)
            return await _store(runtime, request, retry, replace(sent, match=fork), reply, keyed)
        finally:
            if batch.unindexed:
                runtime.indexer.start_soon()
    before = found.inherited
    if stats.hidden_turns > before.hidden_turns and stats.compaction_id == before.compaction_id:
        metrics.cuts.labels("automatic").inc()
    return filed
