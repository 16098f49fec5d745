"""Finding each model's window. Requests use what is stored, and upstreams are asked in the background."""

import asyncio
import time
from dataclasses import dataclass

from cachetools import LRUCache

from app import lanes
from app.core.history.message import Api
from app.core.window import StatedWindow, Window, choose_window
from app.services.access import Caller
from app.services.background import Background
from app.services.transactions import UnitOfWork
from app.store import windows
from app.store.db.database import Connection
from app.upstream.client import Headers, Upstreams
from app.upstream.discovery import listed_window, tabled_window

_RECHECK_SECONDS = 300
# Ollama states a window only after a request has loaded the model, so the first retries come quickly.
_SECONDS_AFTER_MISS = (0, 0, 5, 30, 300, 3600)


@dataclass(slots=True)
class _Probe:
    task: asyncio.Task[None] | None = None
    due_at: float = 0
    misses: int = 0


class Windows:
    def __init__(self, transactions: UnitOfWork, upstreams: Upstreams, background: Background) -> None:
        self._transactions = transactions
        self._upstreams = upstreams
        self._background = background
        self._probes: LRUCache[str, _Probe] = LRUCache(1024)

    def of(
        self,
        connection: Connection,
        model: str,
        by_policy: int | None = None,
        workspace: str = "",
        agent: str = "",
        upstream: str | None = None,
    ) -> Window:
        """Return a model's window, as it is currently known for a workspace and an agent.

        `upstream` is a URL, and defaults to that of the upstream which serves the model.
        """
        if not model:
            return choose_window(by_policy, StatedWindow, lambda: None)
        url = upstream or self._upstreams.serving(model).url
        return choose_window(
            by_policy,
            lambda: windows.known(connection, url, model, workspace, agent),
            lambda: tabled_window(model),
        )

    def discover(self, model: str, api: Api, credential: Headers) -> asyncio.Task[None] | None:
        """Start asking the upstream for a model's window if that is due. Returns the running task."""
        probe = self._probes.get(model) or self._probes.setdefault(model, _Probe())
        if not probe.task and probe.due_at <= time.monotonic():
            probe.task = self._background.start(self._ask(probe, model, api, credential))
        return probe.task

    async def discovered(self, model: str, api: Api, credential: Headers, afresh: bool = False) -> Window:
        """Return a model's window, after waiting for the upstream's answer. `afresh` asks even if not due."""
        if afresh and (probe := self._probes.get(model)):
            probe.due_at = 0
        if enquiry := self.discover(model, api, credential):
            await asyncio.wait([enquiry])
        return await self._transactions.read(lambda connection: self.of(connection, model), lanes.LOOP)

    def learn(self, connection: Connection, model: str, tokens: int, caller: Caller) -> None:
        """Store a window for the scope of the caller's key, so that no caller can shrink another's."""
        url = self._upstreams.serving(model).url
        windows.set_learned(connection, url, model, caller.workspace or "", caller.agent or "", tokens)

    async def _ask(self, probe: _Probe, model: str, api: Api, credential: Headers) -> None:
        upstream = self._upstreams.serving(model)
        try:
            if tokens := await listed_window(upstream, model, upstream.api or api, credential):
                await self._transactions.write(
                    lambda connection: windows.set_listed(connection, upstream.url, model, tokens), lanes.LOOP
                )
                probe.due_at, probe.misses = time.monotonic() + _RECHECK_SECONDS, 0
            else:
                probe.due_at = time.monotonic() + _SECONDS_AFTER_MISS[probe.misses]
                probe.misses = min(probe.misses + 1, len(_SECONDS_AFTER_MISS) - 1)
        finally:
            probe.task = None
