"""Runs Cutline, and calls its REST API."""

import sys
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.harness.processes import BenchmarkError, Server, free_port, serve

KEY = "sk-benchmark-0123456789abcdef"
# Indexing starts a second after a reply, and its CPU must be counted with that reply's.
_IDLE_SECONDS = 1.2
SQLITE_FILE = "cutline.db"
# A workspace of its own lets a run use a database that earlier runs have filled.
WORKSPACE = f"benchmark-{uuid.uuid4().hex[:8]}"


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        headers={
            "Authorization": f"Bearer {KEY}",
            "Content-Type": "application/json",
            "X-Workspace": WORKSPACE,
        },
        timeout=aiohttp.ClientTimeout(total=300),
    )


def database_name(url: str | None) -> str:
    return "PostgreSQL" if url and url.startswith("postgres") else "SQLite"


@dataclass
class Cutline:
    server: Server
    session: aiohttp.ClientSession

    @property
    def chat_url(self) -> str:
        return f"{self.server.url}/v1/chat/completions"

    async def rest(self, method: str, path: str, body: object = None) -> Any:
        """Call a route under the run's workspace."""
        url = f"{self.server.url}/api/v1/workspaces/{WORKSPACE}/{path}"
        async with self.session.request(method, url, json=body) as response:
            if not response.ok:
                raise BenchmarkError(f"{method} {path}: {response.status} {await response.text()}")
            return await response.json(content_type=None)

    async def chat(self, body: object, headers: Mapping[str, str] = {}) -> aiohttp.ClientResponse:
        async with self.session.post(self.chat_url, json=body, headers=headers) as response:
            if not response.ok:
                raise BenchmarkError(f"chat: {response.status} {await response.text()}")
            await response.read()
            return response


@asynccontextmanager
async def run_cutline(
    upstream_url: str,
    database_url: str | None = None,
    policy: Mapping[str, object] = {},
    checkout: Path | None = None,
) -> AsyncIterator[Cutline]:
    """Run one worker with authentication and prices on, and all else at its default.

    With `checkout`, the code in that folder runs instead of the installed code.
    """
    port = free_port()
    command = [sys.executable, "-m", "app", "serve", "--port", str(port), "--upstream", upstream_url]
    env = {
        "CUTLINE_DATABASE_URL": database_url or f"sqlite:///{SQLITE_FILE}",
        "CUTLINE_ADMIN_KEY": KEY,
        "CUTLINE_UPSTREAM_API_KEY": "sk-upstream",
        "CUTLINE_PRICES": '{"*": {"input": 3, "cached": 0.3, "cache_write": 3.75, "output": 15}}',
    }
    if checkout:
        env["PYTHONPATH"] = str(Path.cwd() / checkout)
    async with serve(command, port, env) as server, new_session() as session:
        server.idle_seconds = _IDLE_SECONDS
        cutline = Cutline(server, session)
        if policy:
            await cutline.rest("PATCH", "policy", policy)
        yield cutline
