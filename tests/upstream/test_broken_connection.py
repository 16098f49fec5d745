"""What an upstream sent before its connection broke."""

import asyncio

import pytest

from app.errors import UpstreamFailed
from app.upstream.client import Upstream
from app.upstream.transports import transport_to
from tests.support.environment import LOOPBACK


async def test_bytes_that_came_just_before_a_break_are_read():
    may_break, has_broken = asyncio.Event(), asyncio.Event()

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
        await may_break.wait()
        writer.write(b"4\r\nlast\r\n")
        writer.write_eof()
        await reader.read()
        writer.close()
        has_broken.set()

    async with await asyncio.start_server(answer, LOOPBACK) as server:
        url = f"http://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        upstream = Upstream(url, None, ["*"], None, None, transport_to(url), {"connect": 20, "read": 20})
        response = await upstream.call("GET", "stream", api=None, credential=[])
        may_break.set()
        await has_broken.wait()

        chunks = response.chunks()
        assert await anext(chunks) == b"last"
        with pytest.raises(UpstreamFailed, match="broke off"):
            await anext(chunks)
        await response.close()
        await upstream.transport.aclose()
