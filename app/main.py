"""Putting the application together."""

import faulthandler
import gc
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import FrameType

from starlette.routing import Router
from starlette.types import ASGIApp

from app import logs, traces
from app.api.gate import Gate
from app.api.on_first_use import OnFirstUse
from app.api.routes import mcp, proxy
from app.jsontext import Json
from app.services.runtime import Role, Runtime
from app.settings import Settings, load_settings

# At Python's 700, the collector keeps walking requests that are still in flight, and finds nothing to free.
_OBJECTS_PER_COLLECTION = 10_000
# The event loop waits this long for the GIL after each read, write and query while a thread is busy.
_SWITCH_SECONDS = 0.001
# After the open replies have had their time, closing the database gets this long.
_CLOSING_SECONDS = 8


def _load_rest_api() -> ASGIApp:
    from app.api.rest import rest_api

    return rest_api()


def create_app(settings: Settings, role: Role = "server", run_policy: Json | None = None) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[dict[str, Runtime]]:
        runtime = Runtime(settings, role, run_policy)
        runtime.start()
        yield {"runtime": runtime}
        await runtime.close()
        traces.close()

    # These routes come before FastAPI, whose layers they would pay for and not use.
    routes = [*proxy.routes, *mcp.routes]
    return Gate(Router(routes, default=OnFirstUse(_load_rest_api), redirect_slashes=False, lifespan=lifespan))


def from_environment() -> ASGIApp:
    return for_serving(load_settings())


def for_serving(settings: Settings, role: Role = "server", run_policy: Json | None = None) -> ASGIApp:
    """Set this process up to serve, and create the application."""
    logs.configure(settings.log_level)
    # A run's variables are meant for its agent.
    if role == "server":
        traces.configure()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(_SWITCH_SECONDS)
    _exit_after_sigterm(settings.shutdown_timeout + _CLOSING_SECONDS)
    return create_app(settings, role, run_policy)


def _exit_after_sigterm(seconds: float) -> None:
    """End the process this long after SIGTERM at the latest, and then print where each thread was stuck."""
    shut_down = signal.getsignal(signal.SIGTERM)

    def handle(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGTERM, shut_down)
        faulthandler.dump_traceback_later(seconds, exit=True)
        signal.raise_signal(number)

    signal.signal(signal.SIGTERM, handle)
