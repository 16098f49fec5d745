"""Knowing each model's window. Requests use what is stored; upstreams are asked in the background."""

import asyncio
import time
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from app.services.background import Background
from app.store import windows
from app.store.database import Connection, Database
from app.upstream.client import Headers, Upstreams
from app.upstream.discovery import listed_window, tabled_window
from app.views import Api, WindowSource

_RECHECK_SECONDS = 300
# Ollama states a window only once a request has loaded the model, so the first looks follow closely.
_SECONDS_AFTER_MISS = (0, 0, 5, 30, 300, 3600)


class Window(NamedTuple):
    tokens: int | None = None
    source: WindowSource | None = None


@dataclass(slots=True)
class _Probe:
    task: asyncio.Task[None] | None = None
    due_at: float = 0
    misses: int = 0


class Windows:
    def __init__(self, database: Database, upstreams: Upstreams, background: Background) -> None:
        self._database = database
        self._upstreams = upstreams
        self._background = background
        self._probes: LRUCache[str, _Probe] = LRUCache(1024)

    def of(self, connection: Connection, model: str, by_policy: int | None = None) -> Window:
        if by_policy:
            return Window(by_policy, "policy")
        if not model:
            return Window()
        known = windows.known(connection, self._upstreams.serving(model).url, model)
        if known.learned:
            return Window(known.learned, "overflow")
        if known.listed:
            return Window(known.listed, "upstream")
        return Window(tokens, "table") if (tokens := tabled_window(model)) else Window()

    def discover(self, model: str, api: Api, credential: Headers) -> asyncio.Task[None] | None:
        """Ask the upstream if it is time to. Gives the enquiry that is under way, if any."""
        probe = self._probes.get(model) or self._probes.setdefault(model, _Probe())
        if not probe.task and probe.due_at <= time.monotonic():
            probe.task = self._background.start(self._ask(probe, model, api, credential))
        return probe.task

    async def discovered(self, model: str, api: Api, credential: Headers) -> int | None:
        """For work that can wait for the upstream's answer."""
        if enquiry := self.discover(model, api, credential):
            await asyncio.wait([enquiry])
        return (await self._database.read(lambda connection: self.of(connection, model), brief=True)).tokens

    def learn(self, connection: Connection, model: str, tokens: int) -> None:
        windows.set_learned(connection, self._upstreams.serving(model).url, model, tokens)

    async def _ask(self, probe: _Probe, model: str, api: Api, credential: Headers) -> None:
        upstream = self._upstreams.serving(model)
        try:
            if tokens := await listed_window(upstream, model, upstream.api or api, credential):
                await self._database.write(
                    lambda connection: windows.set_listed(connection, upstream.url, model, tokens)
                )
                probe.due_at, probe.misses = time.monotonic() + _RECHECK_SECONDS, 0
            else:
                probe.due_at = time.monotonic() + _SECONDS_AFTER_MISS[probe.misses]
                probe.misses = min(probe.misses + 1, len(_SECONDS_AFTER_MISS) - 1)
        finally:
            probe.task = None
