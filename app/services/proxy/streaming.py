"""Relaying an event stream as it arrives, while its reply is put together."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from app.dialects.base import Assembler, Dialect, Event, Reply
from app.errors import CutlineError, UpstreamFailed
from app.services.proxy.calls import Client, Rejection
from app.upstream.client import Answer
from app.upstream.sse import EventSplitter, data_of

# Some upstreams open a stream and then refuse the request in it. While nothing is relayed, it can be retried.
_PREAMBLE_SECONDS = 2
_TAIL_SECONDS = 1


class StreamRelay:
    def __init__(self, dialect: Dialect, assembler: Assembler, answer: Answer, client: Client) -> None:
        self._dialect = dialect
        self._assembler = assembler
        self._answer = answer
        self._client = client
        self._chunks = answer.chunks()
        self._splitter = EventSplitter()
        self._ready: list[bytes] = []
        self._held: list[bytes] = []
        """A preamble, or events that would tell the client that the reply is whole."""
        self._started = False
        self._final = False
        self._error: bytes | None = None

    async def run(self, store: Callable[[Reply], Awaitable[None]]) -> Rejection | None:
        """Gives the upstream's error if it came before anything was relayed."""
        try:
            await self._relay()
            if self._error is None:
                await store(self._assembler.reply())
        except CutlineError as error:
            if not (self._started or self._ready or self._held):
                raise
            preamble = [] if self._started or self._ready else self._held
            self._ready += [*preamble, self._dialect.error_event(error)]
            await self._flush(last=True)
            return None
        if self._error is not None and not (self._started or self._ready):
            return Rejection(self._answer.status, self._answer.headers, b"".join(self._held), self._error)
        self._ready += [*self._held, self._splitter.rest()]
        await self._pass_on_the_rest()
        return None

    async def _relay(self) -> None:
        deadline = time.monotonic() + _PREAMBLE_SECONDS
        while not self._final and self._error is None:
            if self._ready:
                await self._flush()
            chunk = await (anext(self._chunks, None) if self._started else self._first_chunks(deadline))
            if chunk is None:
                return self._at_the_end()
            for event in self._splitter.feed(chunk):
                self._take(event)
        return None

    async def _first_chunks(self, deadline: float) -> bytes | None:
        arriving = asyncio.ensure_future(anext(self._chunks, None))
        try:
            if not (await asyncio.wait([arriving], timeout=deadline - time.monotonic()))[0]:
                self._ready, self._held = self._held, []
                await self._flush()
            return await arriving
        finally:
            arriving.cancel()

    def _take(self, event: bytes) -> None:
        if self._final or self._error is not None:
            return self._held.append(event)
        data = data_of(event)
        kind = self._assembler.feed(data) if data else Event.PREAMBLE
        if kind is Event.OUTPUT or (
            kind is Event.PREAMBLE and (self._started or self._ready) and not self._held
        ):
            self._ready += [*self._held, event]
            self._held = []
        elif kind is not Event.UNASKED:
            self._held.append(event)
            self._final = kind is Event.FINAL
            self._error = data if kind is Event.ERROR else None
        return None

    def _at_the_end(self) -> None:
        # A last event may lack its blank line. Half an event is never passed on.
        rest, self._splitter = self._splitter.rest(), EventSplitter()
        if not rest.strip() or data_of(rest).endswith((b"}", b"[DONE]")):
            self._take(rest)
        if not self._assembler.whole and self._error is None:
            raise UpstreamFailed(
                "The upstream ended its stream before the reply.", code="upstream_interrupted"
            )

    async def _pass_on_the_rest(self) -> None:
        """Whatever follows the last event goes too, and reading it lets the connection be used again."""
        await self._flush()
        with contextlib.suppress(TimeoutError, UpstreamFailed):
            async with asyncio.timeout(_TAIL_SECONDS):
                async for chunk in self._chunks:
                    self._ready.append(chunk)
        await self._flush(last=True)

    async def _flush(self, last: bool = False) -> None:
        if not self._started:
            self._started = True
            await self._client.start(self._answer.status, self._answer.headers)
        data, self._ready = b"".join(self._ready), []
        await self._client.write(data, last=last)
