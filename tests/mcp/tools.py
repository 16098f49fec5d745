"""Calling the tools through the MCP SDK's own client, and reading what they return."""

import asyncio
import re
from typing import NamedTuple

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from app.core.refs import ref_to
from tests.support.checks import ok

_QUOTE = re.compile(r"^\[(turn (\d+), (\w+)[^\n]*)\]\n(`{3,})\n(.*?)\n\4$", re.DOTALL | re.MULTILINE)


class Quote(NamedTuple):
    label: str
    turn: int
    role: str
    text: str

    @property
    def ref(self):
        return re.search(r"ref:\w+", self.label)[0]

    @property
    def conversation(self):
        return re.search(r"conversation ([^,]+)", self.label)[1]


def quotes(result):
    found = _QUOTE.findall(result)
    return [Quote(label, int(turn), role, text) for label, turn, role, _, text in found]


class Tools:
    """`mode` is the SDK's: `auto` asks for the server's versions, and `legacy` starts with a handshake."""

    def __init__(self, server, path="/mcp", headers=None, mode="2026-07-28"):
        self.url, self.headers, self.mode = server.url + path, headers, mode

    def listed(self):
        return self._with_client(lambda client: client.list_tools()).tools

    def call(self, tool, **arguments):
        return self._with_client(lambda client: client.call_tool(tool, arguments))

    def text(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.is_error, result.content
        return result.content[0].text

    def error(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error, result.content
        return result.content[0].text

    def search(self, query, **arguments):
        return quotes(self.text("search_history", query=query, **arguments))

    def read(self, ref):
        return [quote for page in self.pages(ref) for quote in quotes(page)]

    def pages(self, ref):
        pages = [self.text("read_history", ref=ref)]
        while following := re.search(r"offset (\d+)", pages[-1].partition("\n")[0]):
            pages.append(self.text("read_history", ref=ref, offset=int(following[1])))
        return pages

    def refuses(self, ref):
        """Tell whether a ref gets the very error that one which never existed gets."""
        return self.error("read_history", ref=ref) == self.error("read_history", ref=ref_to("0" * 32))

    def _with_client(self, use):
        async def connected():
            async with (
                httpx2.AsyncClient(headers=self.headers, trust_env=False, verify=False, timeout=60) as http,
                Client(
                    streamable_http_client(self.url, http_client=http),
                    mode=self.mode,
                    validate_tool_results=False,
                ) as client,
            ):
                return await use(client)

        return asyncio.run(connected())


def store(server, workspace, conversation, texts, agent="default"):
    """Import texts that the user and the assistant say in turn, and return the last message's id."""
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    path = f"/api/v1/workspaces/{workspace}/conversations/{conversation}"
    return ok(server.http.put(path, json={"agent": agent, "messages": messages}))["last_message_id"]
