"""Counting tokens: the upstream is asked about the request as Cutline would send it. Nothing is stored."""

import dataclasses

from app.dialects.base import Dialect
from app.errors import Invalid
from app.services.proxy import relay
from app.services.proxy.attempts import RetryState
from app.services.proxy.client import ClientRequest, Responder
from app.services.proxy.parse import Unmanaged, parse
from app.services.proxy.prepare import prepare
from app.services.runtime import Runtime


async def count_tokens(
    runtime: Runtime, dialect: Dialect, path: str, client: ClientRequest, responder: Responder
) -> None:
    """Relay a count. A body that is no chat request goes as it came, for the upstream to judge."""
    try:
        outgoing = await prepare(runtime, await parse(runtime, dialect, client), RetryState())
        body = outgoing.body
        responder.headers[b"x-context-hidden-turns"] = b"%d" % outgoing.stats.hidden_turns
    except (Unmanaged, Invalid):
        body = client.body
    upstream = runtime.upstreams.serving(relay.model_in(client.body))
    await relay.relay(upstream, "POST", path, dialect.api, dataclasses.replace(client, body=body), responder)
