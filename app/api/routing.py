"""REST routes that read and write JSON exactly as the proxy does."""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from app import jsontext, logs
from app.api import description
from app.names import is_name

WORKSPACE = "/api/v1/workspaces/{workspace}"
CONVERSATION = WORKSPACE + "/conversations/{conversation_id}"
_LOGGED_AS = {
    "workspace": "workspace",
    "agent": "agent",
    "conversation_id": "conversation",
    "message_id": "message_id",
    "key_id": "target_key_id",
}
_PIECE_BYTES = 256 * 1024
_UNREAD_SECONDS = 60


def rest_router(tag: str) -> APIRouter:
    """Create the router for a group of REST routes, with Cutline's JSON handling and error responses."""
    return APIRouter(
        tags=[tag],
        route_class=_JsonRoute,
        responses=description.ERRORS,
        generate_unique_id_function=lambda route: route.name,
    )


def json_response(view: object, status: int) -> Response:
    """Encode a view as JSON. A large body is sent in pieces, and counts against the memory limit."""
    body = jsontext.dumps(view)
    if len(body) <= _PIECE_BYTES:
        return Response(body, status, media_type="application/json")

    async def pieces() -> AsyncIterator[bytes]:
        for start in range(0, len(body), _PIECE_BYTES):
            yield body[start : start + _PIECE_BYTES]

    return LargeResponse(pieces(), len(body), status, {"content-length": str(len(body))})


class LargeResponse(StreamingResponse):
    """A JSON response that is sent as fast as the client reads it, and counts as held bytes until then."""

    def __init__(
        self,
        pieces: AsyncIterator[bytes],
        held: int,
        status: int = 200,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(pieces, status, headers, "application/json")
        self._held = held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            try:
                async with asyncio.timeout(_UNREAD_SECONDS):
                    await send(message)
            except TimeoutError:
                raise ClientDisconnect from None

        # A change has already been applied, so its response is never refused for lack of memory.
        may_refuse = self._held > _PIECE_BYTES and not scope["state"]["is_change"]
        scope["state"]["memory"].add_reply(self._held, may_refuse=may_refuse)
        await self.stream_response(send_in_time)


class _JsonRequest(Request):
    """A request whose body the gate has already read.

    The body is treated as JSON whatever its Content-Type, since `curl -d` labels it as a form.
    """

    def __init__(self, request: Request) -> None:
        super().__init__(request.scope, request.receive)
        self._headers = Headers(raw=[(b"content-type", b"application/json"), *request.scope["headers"]])
        self._body = request.scope["state"].get("body", b"")

    def parse(self) -> None:
        with jsontext.reading_json():
            self._json = jsontext.loads(self._body) if self._body else None


class _JsonRoute(APIRoute):
    """A REST route that refuses `chat` keys, and reads and writes JSON through `jsontext`."""

    def __init__(self, path: str, endpoint: Callable[..., Awaitable[object]], **options: Any) -> None:
        # Pydantic's encoder refuses the lone surrogates that a stored message may hold.
        @functools.wraps(endpoint)
        async def encoded(**arguments: Any) -> object:
            view = await endpoint(**arguments)
            return (
                view
                if view is None or isinstance(view, Response)
                else json_response(view, self.status_code or 200)
            )

        super().__init__(path, encoded, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            named = request.path_params.items()
            logs.note(**{_LOGGED_AS[name]: it for name, it in named if name in _LOGGED_AS and is_name(it)})
            if caller := request.scope["state"].get("caller"):
                caller.require_full_access()
            request = _JsonRequest(request)
            if self.body_field:
                request.parse()
            return await handle(request)

        return handle_json
