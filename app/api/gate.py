"""The ASGI middleware that every request passes through.

It assigns a request id, checks access and size limits, turns errors into responses, and logs and traces.
"""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import lanes, logs, metrics, traces
from app.api import limits
from app.api.errors import error_response
from app.errors import CutlineError, Forbidden
from app.logs import log
from app.names import DEFAULT, is_loopback
from app.services.memory import MemoryReservation
from app.services.runtime import Runtime
from app.upstream.client import without_credential

_HEALTH_CHECKS = ("/healthz", "/readyz")
_PUBLIC = {*_HEALTH_CHECKS, "/", "/docs", "/openapi.json"}
_CLIENT_LEFT = 499
_WORKSPACE_IN_PATH = re.compile("/(?:w|api/v1/workspaces)/([^/]+)")
_OWN_KEY = b"x-cutline-key"


class Gate:
    """Admits a request, reads its body, and passes it to the application.

    It stores `caller`, `body`, `is_change`, `memory` and `reply_headers` in the request's state.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        logs.begin(request_id=(request_id := secrets.token_hex(8)))
        if not traces.is_on() or _is_public(scope["path"]) or scope["path"] == "/metrics":
            return await self._answer(scope, receive, send, request_id)
        with traces.span(is_call=_is_model_call(scope), headers=scope["headers"]):
            return await self._answer(scope, receive, send, request_id)

    async def _answer(self, scope: Scope, receive: Receive, send: Send, request_id: str) -> None:
        started, status = time.perf_counter(), _CLIENT_LEFT
        runtime: Runtime = scope["state"]["runtime"]
        writes = runtime.transactions.writes
        reply_headers = scope["state"]["reply_headers"] = {b"x-cutline-request-id": request_id.encode()}

        is_change = scope["state"]["is_change"] = _is_change(scope)
        answered = False

        async def send_with_headers(message: Message) -> None:
            nonlocal status, answered
            if message["type"] == "http.response.start":
                status = message["status"]
                if (
                    runtime.last_known
                    and runtime.transactions.writes != writes
                    and is_change
                    and status < 400
                ):
                    await runtime.last_known.catch_up()
                message["headers"] = [*message["headers"], *reply_headers.items()]
            elif not message.get("more_body"):
                answered = True
            await send(message)

        async def client_leaves() -> bool:
            await receive()
            return not answered

        try:
            with MemoryReservation(runtime.held_bytes) as memory:
                scope["state"]["memory"] = memory
                await _admit(scope, receive, memory)
                answering = self._app(scope, receive, send_with_headers)
                # A REST change is never cancelled, so that a client may send one and disconnect.
                may_cancel = "body" in scope["state"] and not is_change
                await (_cancelled_if(client_leaves, answering) if may_cancel else answering)
        except ClientDisconnect:
            pass
        except Exception as error:
            known = error if isinstance(error, CutlineError) else _unexpected(error, request_id)
            # Once a response has started, no error can be sent, so it is left unfinished.
            if status == _CLIENT_LEFT:
                await error_response(scope["path"], known)(scope, receive, send_with_headers)
        finally:
            _log_and_count(scope, status, time.perf_counter() - started)


async def _cancelled_if(unwanted: Callable[[], Awaitable[bool]], work: Awaitable[None]) -> None:
    """Await `work`, but cancel it if `unwanted` returns True first."""

    async def watch() -> None:
        if await unwanted():
            limit.reschedule(0)

    try:
        async with asyncio.timeout(None) as limit:
            watcher = asyncio.create_task(watch())
            try:
                await work
            finally:
                watcher.cancel()
    except TimeoutError:
        if not limit.expired():
            raise


async def _admit(scope: Scope, receive: Receive, memory: MemoryReservation) -> None:
    """Check a request's headers, origin and key, and read its body. A public path needs no key or body."""
    limits.check_headers(scope)
    state, path, headers = scope["state"], scope["path"], dict(scope["headers"])
    runtime: Runtime = state["runtime"]
    settings = runtime.settings
    if not settings.admin_key:
        _check_origin(headers.get(b"host", b""), headers.get(b"origin"), settings.no_auth)
    if _is_public(path):
        return
    state["caller"] = caller = await runtime.keys.authenticate(_keys_in(headers))
    if settings.admin_key:
        logs.note(key_id=caller.key_id or "admin", workspace=caller.workspace, agent=caller.agent)
    named = (
        found[1]
        if (found := _WORKSPACE_IN_PATH.match(path))
        else headers.get(b"x-workspace", b"").decode("latin-1")
    )
    lanes.caller.set(caller.workspace or named or DEFAULT)
    if settings.admin_key and not _brings_own_credential(runtime, headers):
        scope["headers"] = without_credential(scope["headers"])
    state["body"] = body = await limits.read_body(receive, headers, settings, memory)
    await limits.check_values(body, settings.max_messages)


def _keys_in(headers: Mapping[bytes, bytes]) -> list[bytes]:
    """Return the values that may be a Cutline key."""
    own = headers.get(_OWN_KEY)
    return [own] if own else _provider_keys_in(headers)


def _provider_keys_in(headers: Mapping[bytes, bytes]) -> list[bytes]:
    scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
    keys = [
        bearer.strip() if scheme.lower() == b"bearer" else b"",
        *map(headers.get, (b"x-api-key", b"api-key")),
    ]
    return [key for key in keys if key]


def _brings_own_credential(runtime: Runtime, headers: Mapping[bytes, bytes]) -> bool:
    """Tell whether the Cutline key is in its own header, and the providers' headers hold no such key.

    Only then may those headers be forwarded, since Cutline's keys must never go upstream.
    """
    return bool(headers.get(_OWN_KEY)) and not any(map(runtime.keys.is_ours, _provider_keys_in(headers)))


def _is_public(path: str) -> bool:
    return path in _PUBLIC or path.startswith("/console/")


def _is_model_call(scope: Scope) -> bool:
    """Tell whether a request is one that goes on to a model."""
    return scope["method"] == "POST" and not (
        scope["path"].startswith("/api/") or scope["path"].endswith("/mcp")
    )


def _is_change(scope: Scope) -> bool:
    """Tell whether a request is a REST call that may change what is stored."""
    method, path = scope["method"], scope["path"]
    only_computes = method == "POST" and path.endswith(("/format", "/simulate", "/trial"))
    return bool(path.startswith("/api/") and method != "GET" and not only_computes)


def _unexpected(error: Exception, request_id: str) -> CutlineError:
    log.error("request failed", exc_info=error)
    return CutlineError(f"Cutline failed. Its log has the details, under the request id {request_id}.")


def _log_and_count(scope: Scope, status: int, seconds: float) -> None:
    """Count and log a request under its route's template, since the path is text that the caller chose."""
    # FastAPI sets `scope["route"]` only for its own routes, so plain ASGI routes put their name in the state.
    route = scope["state"].get("route") or getattr(scope.get("route"), "path_format", "other")
    metrics.requests.labels(route, status).inc()
    # Probes and the console's polling would drown the rest.
    level = logging.DEBUG if scope["method"] == "GET" and status < 400 else logging.INFO
    if conversation := scope["state"]["reply_headers"].get(b"x-conversation-id"):
        logs.note(conversation=conversation.decode())
    fields = {"method": scope["method"], "route": route, "status": status, "ms": round(1000 * seconds, 1)}
    log.log(level, "request", extra={"fields": {**fields, "conversation": logs.noted().get("conversation")}})
    if scope["state"]["is_change"] and status < 400 and "route" in scope:
        log.info("audit", extra={"fields": {"action": scope["route"].name}})
    traces.note_route(scope["method"], route, status, is_call=_is_model_call(scope))


def _check_origin(host: bytes, origin: bytes | None, any_host: bool) -> None:
    """Refuse a `Host` that is not loopback (DNS rebinding), and the `Origin` of another site's page."""
    if not any_host and not _on_loopback(b"//" + host):
        message = "Without CUTLINE_ADMIN_KEY or --no-auth, Cutline answers only to localhost."
        raise Forbidden(message, param="Host", code="foreign_host")
    if (
        origin is not None
        and origin.partition(b"://")[2].lower() != host.lower()
        and not _on_loopback(origin)
    ):
        message = "Without CUTLINE_ADMIN_KEY, Cutline takes no requests from other sites' pages."
        raise Forbidden(message, param="Origin", code="foreign_origin")


@lru_cache(maxsize=64)
def _on_loopback(url: bytes) -> bool:
    try:
        return is_loopback(urlsplit(url.decode()).hostname or "")
    except ValueError:
        return False
