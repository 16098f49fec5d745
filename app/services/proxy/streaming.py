"""Relaying an event stream as it arrives, while assembling its reply."""

import asyncio
import contextlib
import re
import time
from enum import Enum, auto

from app import traces
from app.dialects.base import Assembler, Event, Reply
from app.dialects.bills import Bill
from app.errors import CutlineError, UpstreamFailed
from app.services.proxy.client import ResponseWriter
from app.upstream.client import UpstreamError, UpstreamResponse
from app.upstream.sse import EventSplitter, data_of

_OPENING_SECONDS = 1
_TAIL_SECONDS = 1
_KEEP_ALIVE = re.compile(rb"^event: ?(ping|keepalive)\b", re.MULTILINE)
_NOT_STORED = b": x-context-managed: false\n\n"


class _Phase(Enum):
    OPENING = auto()
    """No output yet. Events are held, since some upstreams open a stream and then refuse the request."""
    FLOWING = auto()
    CLOSING = auto()
    """Events that would tell the client that the reply is whole are held until it is stored."""


class StreamRelay:
    """Relays an upstream's event stream to the client, and assembles the reply from it.

    The caller awaits `receive`, stores the reply, and then calls `finish`, or `fail` if storing failed. Each
    event waits in `_held` until it may be sent, and then in `_ready` until the next write.
    """

    def __init__(
        self,
        assembler: Assembler,
        response: UpstreamResponse,
        writer: ResponseWriter,
        bill: Bill | None = None,
        *,
        may_retry: bool = False,
        keeps_events: bool = False,
    ) -> None:
        """Set up the relay. With `may_retry`, the opening events are held until output arrives.

        Otherwise they are held for at most `_OPENING_SECONDS`. With `keeps_events`, `body` collects the
        stream.
        """
        self._assembler = assembler
        self.response = response
        self._writer = writer
        self._bill = bill
        self._may_retry = may_retry
        self._chunks = response.chunks()
        self._splitter = EventSplitter()
        self._phase = _Phase.OPENING
        self._ready: list[bytes] = []
        self._held: list[bytes] = []
        self._kept: list[bytes] | None = [] if keeps_events else None
        self._has_output = self._ended = False
        self._error: bytes | None = None

    @property
    def body(self) -> bytes:
        """The events so far, if they are kept."""
        return b"".join(self._kept or ())

    @property
    def was_refused(self) -> bool:
        """Whether the upstream ended the stream before any output, with an error or with no usage."""
        has_begun = self._error is None and self._bill and self._bill.usage
        return self._ended and not (self._has_output or has_begun)

    async def receive(self) -> Reply | UpstreamError | None:
        """Relay the stream up to its closing events, which wait for `finish`, and return the reply.

        Returns the upstream's error if it came while the opening events were still held, so that the request
        can be retried. Returns None if an error has already been sent to the client.
        """
        try:
            await self._relay()
            if self._error is None:
                return self._assembler.reply()
        except CutlineError as error:
            await self.fail(error)
            return None
        if self._phase is _Phase.OPENING:
            held = b"".join(self._held)
            return UpstreamError(self.response.status, self.response.headers, held, self._error)
        traces.note_error("upstream_error")
        await self.finish()
        return None

    async def fail(self, error: CutlineError) -> None:
        """End the stream with an error event. If nothing has come from the upstream, raise the error."""
        if self._phase is _Phase.OPENING:
            if not self._held:
                raise error
            self._release()
        await self._flush()
        await self._writer.fail(error)

    async def finish(self, stored: bool = True) -> None:
        """Send the closing events and the rest of the stream.

        Reading it all lets the connection be reused.
        """
        if not stored and self._writer.opened:
            self._ready.append(_NOT_STORED)
        self._release()
        self._ready.append(self._splitter.rest())
        await self._flush()
        with contextlib.suppress(TimeoutError, UpstreamFailed):
            async with asyncio.timeout(_TAIL_SECONDS):
                async for chunk in self._chunks:
                    self._ready.append(chunk)
        await self._flush(last=True)

    async def _relay(self) -> None:
        deadline = time.monotonic() + _OPENING_SECONDS
        while not self._ended:
            if self._ready:
                await self._flush()
            opening = self._phase is _Phase.OPENING
            chunk = await (self._opening_chunk(deadline) if opening else anext(self._chunks, None))
            if chunk is None:
                self._end_of_input()
            else:
                for event in self._splitter.feed(chunk):
                    self._handle_event(event)

    async def _opening_chunk(self, deadline: float) -> bytes | None:
        """Wait for a chunk. After the deadline, send the client the headers, so that it keeps waiting.

        The held events are sent too, or only the keep-alives among them if the request may still be retried.
        """
        arriving = asyncio.ensure_future(anext(self._chunks, None))
        try:
            if not (await asyncio.wait([arriving], timeout=deadline - time.monotonic()))[0]:
                if self._may_retry:
                    self._release_keep_alives()
                else:
                    self._release()
                await self._flush()
            return await arriving
        finally:
            arriving.cancel()

    def _handle_event(self, event: bytes) -> None:
        data = b"" if self._ended else data_of(event)
        kind = self._assembler.feed(data) if data else Event.PREAMBLE
        if self._bill:
            self._bill.read_event(data)
        self._has_output |= kind is not Event.PREAMBLE and kind is not Event.ERROR
        if kind is Event.UNASKED:
            return
        self._held.append(event)
        if self._kept is not None:
            self._kept.append(event)
        if kind is Event.OUTPUT or (
            kind is Event.PREAMBLE and self._phase is _Phase.FLOWING and not self._ended
        ):
            self._release()
        elif kind is Event.ERROR:
            self._ended, self._error = True, data
        elif kind is not Event.PREAMBLE:
            self._phase, self._ended = _Phase.CLOSING, kind is Event.FINAL

    def _release(self) -> None:
        self._ready += self._held
        self._phase, self._held = _Phase.FLOWING, []

    def _release_keep_alives(self) -> None:
        """Pass on comments and pings. The other events name a reply that a retry would replace."""
        held, self._held = self._held, []
        for event in held:
            (self._ready if _KEEP_ALIVE.search(event) or not data_of(event) else self._held).append(event)

    def _end_of_input(self) -> None:
        # A last event may lack its blank line. Half an event is never passed on.
        rest = self._splitter.rest()
        if not rest.strip() or data_of(rest).endswith((b"}", b"[DONE]")):
            self._handle_event(rest)
        self._ended = True
        if not self._assembler.whole and self._error is None:
            raise UpstreamFailed(
                "The upstream ended its stream before the reply.", code="upstream_interrupted"
            )

    async def _flush(self, last: bool = False) -> None:
        if not self._writer.opened:
            await self._writer.start(self.response.status, self.response.headers)
        data, self._ready = b"".join(self._ready), []
        await self._writer.write(data, last=last)
