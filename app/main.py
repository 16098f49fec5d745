"""Putting the application together."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.routing import Router
from starlette.types import ASGIApp

from app import logs
from app.api import description, errors
from app.api.gate import Gate
from app.api.routes import (
    compactions,
    console,
    conversations,
    mcp,
    money,
    operation,
    policies,
    proxy,
    reading,
    scopes,
)
from app.services.runtime import Runtime
from app.settings import Settings, load_settings

# At Python's 700, the collector keeps walking requests that are still in flight, and finds nothing to free.
_OBJECTS_PER_COLLECTION = 10_000


def rest_api() -> FastAPI:
    modules = (scopes, policies, conversations, compactions, money, reading, operation)
    app = FastAPI(
        title="Cutline",
        version=version("cutline"),
        description=description.INTRODUCTION,
        # `include_router` would build each route again, and stall the first request that reaches it.
        routes=[*console.routes, *(route for module in modules for route in module.router.routes)],
        exception_handlers=errors.handlers,
        redirect_slashes=False,
        redoc_url=None,
    )
    description.complete(app)
    return app


def create_app(settings: Settings) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[dict[str, Runtime]]:
        runtime = Runtime(settings)
        runtime.start()
        yield {"runtime": runtime}
        await runtime.close()

    # These routes come before FastAPI, whose layers they would pay for and not use.
    routes = [*proxy.routes, *mcp.routes]
    return Gate(Router(routes, default=rest_api(), redirect_slashes=False, lifespan=lifespan))


def from_environment() -> ASGIApp:
    settings = load_settings()
    logs.configure(settings.log_level)
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    return create_app(settings)
