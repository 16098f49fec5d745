"""The record step: storing a request with its reply. One write makes both visible."""

from app import jsontext, metrics
from app.core.history.branch import History
from app.dialects.base import Malformed, Reply
from app.logs import log
from app.services import storing
from app.services.drafts import drafted
from app.services.proxy.attempts import RetryState
from app.services.proxy.charging import add_chat
from app.services.proxy.filing import Filed, Filing, final_stats, unstored
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest
from app.services.runtime import Runtime
from app.store.db.database import Connection


async def record(
    runtime: Runtime, request: ParsedRequest, retry: RetryState, sent: UpstreamRequest, reply: Reply
) -> str:
    """Store an exchange, and give its conversation's id."""
    found, dialect = sent.match, request.dialect
    try:
        parsed = [dialect.parse(message) for message in reply.messages]
    except Malformed:
        parsed = []
    if not parsed:
        log.warning("a reply that holds no readable message was relayed and not stored")
        return found.id
    stats = final_stats(sent, reply, parsed)
    bodies = [jsontext.dumps(message) for message in reply.messages]
    keys = await storing.index(dialect, [*unstored(found), *bodies])
    async with drafted(
        runtime.transactions, History([], []) if found.conversation else found.history, keys
    ) as draft:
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
            if limit := retry.unconfirmed_limit:
                runtime.windows.learn(connection, request.model, limit)
            filed = filing.write(connection)
            add_chat(connection, runtime, request, retry, sent, stats, filed)
            return filed

        filed = await runtime.transactions.write(write)
    before = found.inherited
    if stats.hidden_turns > before.hidden_turns and stats.compaction_id == before.compaction_id:
        metrics.cuts.labels("automatic").inc()
    metrics.count_tokens("chat", reply.usage)
    return filed.id
