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

# At Python's default of 700, the garbage collector keeps scanning requests in flight, and frees nothing.
_OBJECTS_PER_COLLECTION = 10_000
# The event loop waits this long for the GIL after each read, write and query while a thread is busy.
_SWITCH_SECONDS = 0.001
# At shutdown, closing the database gets this long, on top of the time allowed for open replies.
_CLOSING_SECONDS = 8


def _load_rest_api() -> ASGIApp:
    from app.api.rest import rest_api

    return rest_api()


def create_app(settings: Settings, role: Role = "server", run_policy: Json | None = None) -> ASGIApp:
    """Create the ASGI application. Its lifespan starts and closes the `Runtime`."""

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[dict[str, Runtime]]:
        runtime = Runtime(settings, role, run_policy)
        runtime.start()
        yield {"runtime": runtime}
        await runtime.close()
        traces.close()

    # These routes are matched before FastAPI, whose middleware would cost them time and do nothing for them.
    routes = [*proxy.routes, *mcp.routes]
    return Gate(Router(routes, default=OnFirstUse(_load_rest_api), redirect_slashes=False, lifespan=lifespan))


def from_environment() -> ASGIApp:
    """Create the application for a server whose settings come from environment variables."""
    return for_serving(load_settings())


def for_serving(settings: Settings, role: Role = "server", run_policy: Json | None = None) -> ASGIApp:
    """Set this process up to serve, and create the application."""
    logs.configure(settings.log_level)
    # Under `cutline run`, the OpenTelemetry variables in the environment are meant for the agent.
    if role == "server":
        traces.configure()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(_SWITCH_SECONDS)
    _exit_after_sigterm(settings.shutdown_timeout + _CLOSING_SECONDS)
    return create_app(settings, role, run_policy)


def _exit_after_sigterm(seconds: float) -> None:
    """Force the process to exit this long after SIGTERM, printing where each thread was stuck."""
    shut_down = signal.getsignal(signal.SIGTERM)

    def handle(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGTERM, shut_down)
        faulthandler.dump_traceback_later(seconds, exit=True)
        signal.raise_signal(number)

    signal.signal(signal.SIGTERM, handle)
