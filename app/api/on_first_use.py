"""Loading part of the application only when a request needs it."""

import asyncio
from collections.abc import Callable

from starlette.types import ASGIApp, Receive, Scope, Send


class OnFirstUse:
    """An ASGI application that is loaded by its first request, since its imports would slow every start."""

    def __init__(self, load: Callable[[], ASGIApp]) -> None:
        self._load = load
        self._app: ASGIApp | None = None
        self._loading = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._app:
            async with self._loading:
                # A thread does it, so that chats go on meanwhile.
                self._app = self._app or await asyncio.to_thread(self._load)
        await self._app(scope, receive, send)
