"""REST routes that read and write JSON exactly as the proxy does."""

import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import Headers

from app import jsontext
from app.api import description

WORKSPACE = "/api/v1/workspaces/{workspace}"
CONVERSATION = WORKSPACE + "/conversations/{conversation_id}"


def rest_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag],
        route_class=_JsonRoute,
        responses=description.ERRORS,
        generate_unique_id_function=lambda route: route.name,
    )


def json_response(view: object, status: int) -> Response:
    return Response(jsontext.dumps(view), status, media_type="application/json")


class _JsonRequest(Request):
    """The gate has read the body. It is JSON whatever its label, since `curl -d` calls it a form."""

    def __init__(self, request: Request) -> None:
        super().__init__(request.scope, request.receive)
        self._headers = Headers(raw=[(b"content-type", b"application/json"), *request.scope["headers"]])
        self._body = request.scope["state"].get("body", b"")

    def parse(self) -> None:
        with jsontext.reading_json():
            self._json = jsontext.loads(self._body) if self._body else None


class _JsonRoute(APIRoute):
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
            request = _JsonRequest(request)
            if self.body_field:
                request.parse()
            return await handle(request)

        return handle_json
