"""The proxy's routes. They are plain ASGI, since their bodies are passed on and need no pydantic models."""

from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import quote

from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from app.api.headers import request_in
from app.core.history.message import Api
from app.dialects import DIALECTS
from app.dialects.base import Dialect
from app.errors import NotFound, NoWebSocket, WrongMethod
from app.names import DEFAULT
from app.services.key_limits import require_model
from app.services.proxy import references, relay
from app.services.proxy.client import ClientRequest
from app.services.proxy.exchange import exchange
from app.services.proxy.relay_charging import charged
from app.services.runtime import Runtime
from app.upstream.client import BY_DEPLOYMENT, Headers


class _AsgiResponder:
    def __init__(self, send: Send, headers: dict[bytes, bytes]) -> None:
        self._send = send
        self.headers = headers

    async def start(self, status: int, headers: Headers) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        await self.start(
            status, headers if status in (204, 304) else [*headers, (b"content-length", b"%d" % len(body))]
        )
        await self.write(body, last=True)


Handler = Callable[[Runtime, ClientRequest, _AsgiResponder, Scope], Awaitable[None]]


class _Endpoint:
    """The ASGI application for one proxy route. It checks the method, and calls the route's handler."""

    def __init__(self, path: str, methods: list[str], handler: Handler) -> None:
        self._methods = methods
        self._route = "/v1/" + path.replace(":path", "")
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["state"]["route"] = self._route
        if scope["method"] not in self._methods:
            # Codex tries a WebSocket again and again, unless it gets this status.
            if any(name in (b"upgrade", b"sec-websocket-key") for name, _ in scope["headers"]):
                raise NoWebSocket(f"Cutline serves no WebSocket. Use HTTP {' or '.join(self._methods)}.")
            raise WrongMethod(f"This route takes {' or '.join(self._methods)}.")
        client, responder = request_in(scope), _AsgiResponder(send, scope["state"]["reply_headers"])
        if deployment := scope["path_params"].get("deployment"):
            client = await relay.in_deployment(client, deployment)
        await self._handler(scope["state"]["runtime"], client, responder, scope)


async def _managed(
    dialect: Dialect, runtime: Runtime, client: ClientRequest, responder: _AsgiResponder, scope: Scope
) -> None:
    await exchange(runtime, dialect, client, responder)


async def _count_tokens(
    dialect: Dialect,
    path: str,
    runtime: Runtime,
    client: ClientRequest,
    responder: _AsgiResponder,
    scope: Scope,
) -> None:
    await references.require_own(runtime, client, path)
    await relay.count_tokens(runtime, dialect, path, client, responder)


async def _models(runtime: Runtime, client: ClientRequest, responder: _AsgiResponder, scope: Scope) -> None:
    await relay.list_models(runtime.upstreams, _api_of(client), client, responder)


async def _relayed(
    path: str, runtime: Runtime, client: ClientRequest, responder: _AsgiResponder, scope: Scope
) -> None:
    rest = scope["path_params"].get("rest", "")
    if "{" in path:
        _check_segments(rest)
    model = rest if path.startswith("models/") else await relay.model_in(client)
    if path.startswith("models/"):
        require_model(client.caller, model)
    api = "messages" if path.startswith("messages/") else _api_of(client)
    upstream, target = runtime.upstreams.serving(model), path.replace("{rest:path}", quote(rest, safe="/:@"))
    # The admin may use ids from any scope, unless the request names a workspace or has a body.
    if client.caller.workspace or client.workspace != DEFAULT or client.body:
        await references.require_own(runtime, client, path.replace("{rest:path}", rest))
    async with charged(runtime, upstream, scope["method"], target, model, client, responder) as charging:
        await relay.relay(upstream, scope["method"], target, api, client, charging)


async def _other(runtime: Runtime, client: ClientRequest, responder: _AsgiResponder, scope: Scope) -> None:
    path = scope["path_params"]["rest"]
    _check_segments(path)
    if b"sec-websocket-key" in client.all_headers:
        raise NoWebSocket("Cutline serves no WebSocket.")
    await relay.other_route(runtime, scope["method"], path, _api_of(client), client, responder)


def _check_segments(path: str) -> None:
    if not all(step.strip(".") for step in path.split("/")):
        raise NotFound("The path holds an empty or relative step.")


def _api_of(client: ClientRequest) -> Api | None:
    """Return "messages" if the request has Anthropic's version header. Otherwise its API is unknown."""
    return "messages" if any(name == b"anthropic-version" for name, _ in client.headers) else None


_COUNTS: dict[Api, str] = {"messages": "messages/count_tokens", "responses": "responses/input_tokens"}
_RELAYED = {
    "embeddings": ["POST"],
    "models/{rest:path}": ["GET"],
    "responses/{rest:path}": ["GET", "POST", "DELETE"],
}
_HANDLERS: list[tuple[str, list[str], Handler]] = [
    *((dialect.path, ["POST"], partial(_managed, dialect)) for dialect in DIALECTS.values()),
    *((path, ["POST"], partial(_count_tokens, DIALECTS[api], path)) for api, path in _COUNTS.items()),
    ("models", ["GET"], _models),
    *((path, methods, partial(_relayed, path)) for path, methods in _RELAYED.items()),
]
_SCOPES = ("", "/w/{workspace}/a/{agent}")
# This base URL carries the run, folder and project, for an agent that cannot be given extra headers.
_TAGGED = "/w/{workspace}/a/{agent}/run/{run}/{folder}/{project}/v1"
# The `AzureOpenAI` client adds `/openai` to an endpoint, and the deployment to some paths.
_AZURE_BASES = ("/openai", "/openai/v1", "/v1/openai")
_DEPLOYMENTS = [f"{base}/deployments/{{deployment}}" for base in ("/v1", *_AZURE_BASES)]
_BASES = [*(scope + base for base in ("/v1", *_AZURE_BASES) for scope in _SCOPES), _TAGGED]
_OTHER = _Endpoint("{rest:path}", ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"], _other)
routes = [
    *(
        Route(f"{base}/{path}", _Endpoint(path, methods, handler))
        for base in (*_BASES, *(scope + base for base in _DEPLOYMENTS for scope in _SCOPES))
        for path, methods, handler in _HANDLERS
        if base in _BASES or path in BY_DEPLOYMENT
    ),
    # The longest base comes first, since one base may be a prefix of another.
    *(Route(f"{base}/{{rest:path}}", _OTHER) for base in sorted(_BASES, key=len, reverse=True)),
]
