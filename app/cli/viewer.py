"""Running the REST API inside the command's own process, on the configured database. It opens no port."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import click
import httpx
from starlette.types import Receive, Scope, Send
from uvicorn.loops.auto import auto_loop_factory

from app import logs
from app.api.gate import Gate
from app.api.rest import rest_api
from app.cli.rest import Server
from app.services.runtime import Runtime
from app.settings import Settings, StartupError, load_settings
from app.store.db.opening import migrate


class _InProcess(Server):
    def __init__(self, runner: asyncio.Runner, runtime: Runtime) -> None:
        super().__init__("http://localhost", None)
        gate = Gate(rest_api())

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            await gate({**scope, "state": {"runtime": runtime}}, receive, send)

        self._runner = runner
        self._client = httpx.AsyncClient(transport=httpx.ASGITransport(app), trust_env=False)

    def send(self, method: str, target: str, content: bytes | None, seconds: float) -> tuple[int, bytes]:
        response = self._runner.run(self._client.request(method, self.url + target, content=content))
        return response.status_code, response.content


@contextmanager
def viewer() -> Iterator[Server]:
    """Open the database, and yield a `Server` whose calls are handled in this process.

    No key is required, since whoever can open the database can already read all of it.
    """
    logs.configure("error")
    # Codex's sandbox forbids the socket call that a thread uses to wake asyncio's default loop. uvloop does
    # not make that call, so it is used where it is installed.
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        try:
            settings = load_settings(env_file=False)
            runtime = runner.run(
                _open(settings.model_copy(update={"admin_key": None, "on_outage": "refuse"}))
            )
        except StartupError as error:
            raise click.ClickException(str(error)) from None
        try:
            yield _InProcess(runner, runtime)
        finally:
            runner.run(runtime.close())


async def _open(settings: Settings) -> Runtime:
    await migrate(settings, reader=True)
    return Runtime(settings, "viewer")
