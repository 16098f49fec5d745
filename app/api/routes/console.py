"""Serving the console's files."""

from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.routing import Route
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    # The files have no version in their names, so browsers check each with its ETag.
    "cache-control": "no-cache",
}


class _Console(StaticFiles):
    def get_path(self, scope: Scope) -> str:
        return str(scope["path_params"].get("file", "index.html"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        scope["state"]["route"] = "/console"
        await super().__call__(scope, receive, send_with_headers)


_files = _Console(directory=Path(__file__).parents[2] / "console")
routes = [Route(path, _files, methods=["GET"]) for path in ("/", "/console/{file:path}")]
