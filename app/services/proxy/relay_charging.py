"""Charging for a relayed call, by reading its reply on the way to the client."""

import contextlib
from collections.abc import AsyncIterator

from app import jsontext, lanes, logs, traces
from app.core.tokens import ReportedUsage
from app.dialects.base import member
from app.dialects.bills import OUTPUT_FIELDS, Bill, Route, name_in
from app.dialects.content import opaque
from app.dialects.requests import read_fields
from app.jsontext import Json
from app.services.proxy.client import SMALL_BYTES, ClientRequest, Responder
from app.services.proxy.limits import check_key
from app.services.runtime import Runtime
from app.upstream.client import Headers, Upstream
from app.upstream.sse import EventSplitter, data_of

_ROUTES: dict[str, Route] = {
    "chat": "chat",
    "messages": "messages",
    "responses": "responses",
    "embeddings": "embeddings",
    "images": "images",
    "audio": "audio",
}
_OPERATIONS = {
    **dict.fromkeys(("chat/completions", "messages", "responses"), "chat"),
    "embeddings": "embeddings",
    "completions": "text_completion",
}
_BILLING_FIELDS = ("model", "service_tier", "usage", "error", *OUTPUT_FIELDS)


@contextlib.asynccontextmanager
async def charged(
    runtime: Runtime,
    upstream: Upstream,
    method: str,
    path: str,
    model: str | None,
    client: ClientRequest,
    responder: Responder,
) -> AsyncIterator[Responder]:
    """Yield a responder that charges for the reply that it relays, even if the reply is interrupted.

    `model` is None for a route that Cutline does not know. Such a call is charged only if its body names a
    model and its reply reports usage. A call that the key's limits do not allow is refused here.
    """
    estimate = None
    if client.caller.limited_key_id and method == "POST" and not path.endswith("/cancel"):
        estimate = await client.body_lane.run(lambda: _check_and_estimate(runtime, client, path, model or ""))
    # A stored object repeats the usage of the call that made it, whenever it is read, changed or cancelled.
    names_no_model = model is None and b'"model"' not in client.body
    if method != "POST" or names_no_model or path == "moderations" or path.endswith("/cancel"):
        yield responder
        return
    bill = Bill(_ROUTES.get(path.partition("/")[0], "other"), upstream.url, name_in(model), estimate=estimate)
    if bill.model:
        logs.note(model=bill.model, conversation=client.conversation_id)
        traces.note_call(_OPERATIONS.get(path, "generate_content"), bill.model, bill.api, upstream.url, None)
    if model and bill.route in ("chat", "messages", "responses"):
        await client.body_lane.run(lambda: bill.read_request(read_fields(client.body)))
    charging = _ChargingResponder(runtime, client, responder, bill, is_known_route=model is not None)
    try:
        yield charging
    finally:
        traces.note_reply(bill.served_by, [bill.reported])
        await charging.charge()


def _check_and_estimate(
    runtime: Runtime, client: ClientRequest, path: str, model: str
) -> ReportedUsage | None:
    """Check a call against its key's limits. Under a budget, returns an estimate of its prompt."""
    fields = read_fields(client.body) if client.body and not client.body.startswith(b"--") else {}
    check_key(runtime, client, model, fields, is_free=path == "moderations")
    if client.caller.monthly_usd is None:
        return None
    with jsontext.reading_json():
        return ReportedUsage(opaque({name: member(fields, name) for name in fields}).tokens, 0)


class _ChargingResponder:
    """Wraps a responder, reads the usage from what passes through, and charges before the response ends."""

    def __init__(
        self, runtime: Runtime, client: ClientRequest, responder: Responder, bill: Bill, is_known_route: bool
    ) -> None:
        self.headers = responder.headers
        self._ledger = runtime.ledger
        self._client = client
        self._responder = responder
        self._bill = bill
        self._is_known_route = is_known_route
        self._is_due = False
        self._splitter: EventSplitter | None = None

    async def start(self, status: int, headers: Headers) -> None:
        self._is_due = status < 300
        if b"event-stream" in dict(headers).get(b"content-type", b""):
            self._splitter = EventSplitter()
        await self._responder.start(status, headers)

    async def write(self, data: bytes, *, last: bool = False) -> None:
        if self._splitter:
            for event in (*self._splitter.feed(data), self._splitter.rest() if last else b""):
                self._bill.read_event(data_of(event))
        if last:
            await self.charge()
        await self._responder.write(data, last=last)

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        self._is_due = status < 300
        if self._is_due:
            lane = lanes.LOOP if len(body) <= SMALL_BYTES else lanes.LARGE_CHAT
            reply = await lane.run(lambda: _billing_fields(body))
            self._bill.read_reply(reply or {})
            self._is_due = self._bill.has_output or (reply is not None and not reply.get("error"))
            await self.charge()
        await self._responder.respond(status, headers, body)

    async def charge(self) -> None:
        """Charge for the call, at most once."""
        is_due, self._is_due, bill = self._is_due, False, self._bill
        if is_due and (self._is_known_route or bill.usage):
            bill.model = bill.model or bill.served_by
            await self._ledger.charge(self._client.payer, self._client.conversation_id, [bill])


def _billing_fields(body: bytes) -> Json | None:
    """Decode only the fields that affect the price, and so no embeddings or images.

    Returns None if the body is not JSON.
    """
    try:
        fields = jsontext.split_object(body) or {}
        return {name: jsontext.loads(fields[name]) for name in _BILLING_FIELDS if name in fields}
    except (ValueError, RecursionError):
        return None
