"""Putting the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from app import logs
from app.api import (
    compactions,
    console,
    conversations,
    description,
    errors,
    operation,
    policies,
    proxy,
    scopes,
)
from app.api.gate import Gate
from app.services.runtime import Runtime
from app.settings import Settings, load_settings


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Runtime]]:
        runtime = Runtime(settings)
        runtime.start()
        yield {"runtime": runtime}
        await runtime.close()

    app = FastAPI(
        title="Cutline",
        version=version("cutline"),
        description=description.INTRODUCTION,
        lifespan=lifespan,
        routes=[*proxy.routes, *console.routes],
        exception_handlers=errors.handlers,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        redoc_url=None,
    )
    for module in (scopes, policies, conversations, compactions, operation):
        app.include_router(module.router, responses=description.ERRORS)
    app.add_middleware(Gate)
    description.complete(app)
    return app


def from_environment() -> FastAPI:
    settings = load_settings()
    logs.configure(settings.log_level)
    return create_app(settings)
