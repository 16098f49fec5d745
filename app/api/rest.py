"""The FastAPI application, which serves the REST routes and the console."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from app.api import description
from app.api.errors import error_response, invalid
from app.api.routes import (
    compactions,
    console,
    conversations,
    money,
    operation,
    policies,
    privacy,
    reading,
    scopes,
)
from app.errors import CutlineError


def rest_api() -> FastAPI:
    modules = (scopes, policies, conversations, compactions, privacy, money, reading, operation)
    app = FastAPI(
        title="Cutline",
        version=version("cutline"),
        description=description.INTRODUCTION,
        # `include_router` would build each route again, and stall the first request that reaches it.
        routes=[*console.routes, *(route for module in modules for route in module.router.routes)],
        exception_handlers={
            Exception: _for_the_gate,
            RequestValidationError: _not_valid,
            HTTPException: _no_such_route,
        },
        redirect_slashes=False,
        redoc_url=None,
    )
    description.complete(app)
    return app


async def _not_valid(request: Request, error: RequestValidationError) -> Response:
    return error_response(request.scope["path"], invalid(error.errors(), skip=1))


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    known = CutlineError(f"{error.detail}: {request.method} {request.scope['path']}")
    known.status, known.type = error.status_code, "invalid_request_error"
    known.code = str(error.detail).lower().replace(" ", "_")
    return error_response(request.scope["path"], known, error.headers)


async def _for_the_gate(request: Request, error: Exception) -> Response:
    """Pass an error on to the gate, in place of Starlette's plain-text 500."""
    raise error
