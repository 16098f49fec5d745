"""What every request passes: an id, the access check, the size limit, one error envelope, a log line."""

import logging
import secrets
import time
from collections.abc import Mapping

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs, metrics
from app.api.errors import error_response
from app.api.origins import check_origin
from app.errors import CutlineError, TooLarge, UnsupportedEncoding
from app.logs import log
from app.services.runtime import Runtime

_HEALTH_CHECKS = ("/healthz", "/readyz")
_PUBLIC = {*_HEALTH_CHECKS, "/", "/docs", "/openapi.json"}
_CLIENT_LEFT = 499


class Gate:
    """Leaves `caller`, `body` and `reply_headers` in the request's state."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, request_id, status = time.perf_counter(), secrets.token_hex(8), _CLIENT_LEFT
        logs.request_id.set(request_id)
        reply_headers = scope["state"]["reply_headers"] = {b"x-cutline-request-id": request_id.encode()}

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *reply_headers.items()]
            await send(message)

        try:
            await _admit(scope, receive)
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            known = error if isinstance(error, CutlineError) else _unexpected(error, request_id)
            # Once a reply has begun, all that is left is to end it unfinished.
            if status == _CLIENT_LEFT:
                await error_response(scope["path"], known)(scope, receive, send_with_headers)
        finally:
            _account(scope, status, time.perf_counter() - started)
        return None


async def _admit(scope: Scope, receive: Receive) -> None:
    state, path, headers = scope["state"], scope["path"], dict(scope["headers"])
    runtime: Runtime = state["runtime"]
    settings = runtime.settings
    if not settings.admin_key:
        check_origin(headers.get(b"host", b""), headers.get(b"origin"), settings.no_auth)
    if path in _PUBLIC or path.startswith("/console/"):
        return
    scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
    keys = [bearer.strip() if scheme.lower() == b"bearer" else b"", headers.get(b"x-api-key", b"")]
    state["caller"] = await runtime.keys.authenticate([key for key in keys if key])
    state["body"] = await _read_body(receive, headers, settings.max_body_bytes)


async def _read_body(receive: Receive, headers: Mapping[bytes, bytes], limit: int) -> bytes:
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise UnsupportedEncoding("Send the body uncompressed.", param="Content-Encoding")
    chunks, size, declared = [], 0, int(headers.get(b"content-length", 0))
    while max(size, declared) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message["body"])
        size += len(message["body"])
        if size <= limit and not message.get("more_body"):
            return b"".join(chunks)
    raise TooLarge(f"The request body is over the limit of {limit} bytes (CUTLINE_MAX_BODY_BYTES).")


def _unexpected(error: Exception, request_id: str) -> CutlineError:
    log.error("request failed", exc_info=error)
    return CutlineError(f"Cutline failed. Its log has the details, under the request id {request_id}.")


def _account(scope: Scope, status: int, seconds: float) -> None:
    """The route's template stands for the path, whose names and query are the caller's own text."""
    # FastAPI names only its own routes, so the plain ASGI ones name themselves.
    route = scope["state"].get("route") or getattr(scope.get("route"), "path", "other")
    metrics.requests.labels(route, status).inc()
    # Probes and the console's polling would drown the rest.
    level = logging.DEBUG if scope["method"] == "GET" and status < 400 else logging.INFO
    conversation = scope["state"]["reply_headers"].get(b"x-conversation-id", b"").decode() or None
    fields = {"method": scope["method"], "route": route, "status": status, "ms": round(1000 * seconds, 1)}
    log.log(level, "request", extra={"fields": {**fields, "conversation": conversation}})
