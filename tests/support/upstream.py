"""A strict LLM provider on a loopback socket. It runs in a thread, for sync and async tests alike."""

import asyncio
import json
import threading

from aiohttp import web

from tests.support.environment import LOOPBACK, unique
from tests.support.model import Model, Request
from tests.support.replies import Error, Gate, Raw, Reset, Say
from tests.support.transcript import summary_of
from tests.support.wire import WIRES

APIS = {f"/v1{wire.PATH}": api for api, wire in WIRES.items()}


def json_reply(body, status=200, headers=None):
    return Raw([json.dumps(body).encode()], status, "application/json", headers or {})


class Upstream:
    def __init__(self):
        self.models = {}
        self.requests = []
        self.routes = {
            "/v1/models": self._list_models,
            "/v1/embeddings": _embed,
            "/v1/messages/count_tokens": _count_tokens,
        }

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        server = self._loop.run_until_complete(self._listen())
        self.url = f"http://{LOOPBACK}:{server.addresses[0][1]}/v1"
        self._thread = threading.Thread(target=self._serve, args=[server], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def model(self, **options):
        model = Model(**options)
        self.models[model.name] = model
        return model

    def summarizer(self, **options):
        return self.model(**{"name": unique("summarizer"), "default": summary_of} | options)

    async def _listen(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, 0, backlog=2048).start()
        return runner

    def _serve(self, runner):
        self._loop.run_forever()
        self._loop.run_until_complete(runner.cleanup())
        self._loop.close()

    async def _handle(self, http):
        content = await http.read()
        is_form = http.content_type.startswith("multipart/")
        body = content if is_form else json.loads(content) if content else None
        request = Request(http.method, http.path, dict(http.query), http.headers, body)
        self.requests.append(request)
        try:
            return await self._play(http, request, self._reply_to(request))
        except (asyncio.CancelledError, ConnectionError):
            request.closed_early = True
            raise asyncio.CancelledError from None

    def _reply_to(self, request):
        if request.path not in APIS or request.method != "POST":
            return self.routes.get(request.path, Error(404, f"No route {request.path}"))
        try:
            request.read_as(APIS[request.path])
            model = self.models.get(request.body["model"])
        except (KeyError, TypeError, AttributeError) as error:
            return Error(400, f"Malformed request: {error!r}")
        return model.reply_to(request) if model else Error(404, "No such model", "model_not_found")

    async def _play(self, http, request, reply):
        raw = await self._resolve(request, reply)
        if isinstance(raw, Reset):
            http.transport.abort()
            return web.Response()
        request.status = raw.status
        response = web.StreamResponse(
            status=raw.status, headers={"content-type": raw.content_type} | raw.headers
        )
        await response.prepare(http)
        for piece in raw.pieces:
            if isinstance(piece, Gate):
                await _hold(piece, request)
            elif isinstance(piece, Reset):
                # Closing sends what is buffered, but not the last chunk that a whole body ends with.
                http.transport.close()
                break
            else:
                await response.write(piece)
                await asyncio.sleep(0)
        return response

    async def _resolve(self, request, reply):
        """Reduce any reply to the bytes to send, or to a reset before the headers."""
        model = self.models.get(request.body.get("model")) if request.api else None
        match reply:
            case Raw() | Reset(after=None):
                return reply
            case None:
                return await self._resolve(request, model.default)
            case str():
                return await self._resolve(request, Say(reply))
            case Say():
                return _render(request, reply, model)
            case Error():
                body = WIRES[request.api or "chat"].error(reply.status, reply.message, reply.code)
                return json_reply(body, reply.status, reply.headers)
            case Gate(after=None):
                await _hold(reply, request)
                return await self._resolve(request, reply.reply)
            case Gate() | Reset():
                raw = await self._resolve(request, reply.reply)
                pieces = [*raw.pieces[: reply.after], reply, *raw.pieces[reply.after :]]
                return Raw(pieces, raw.status, raw.content_type, raw.headers)
        return await self._resolve(request, reply(request))

    def _list_models(self, request):
        common = {"object": "model", "type": "model", "created": 1, "owned_by": "tests"}
        data = [{"id": model.name} | common | model.listing for model in list(self.models.values())]
        return json_reply({"object": "list", "data": data, "has_more": False})


def _render(request, say, model):
    wire = WIRES[request.api]
    request.usage = model.measure(request, say)
    reply = wire.render(request.body, say, request.usage)
    if request.body.get("stream"):
        return Raw(list(wire.stream(request.body, reply)), headers=say.headers)
    return json_reply(reply, headers=say.headers)


async def _hold(gate, request):
    gate.held.append(request)
    while not gate.released.is_set():  # noqa: ASYNC110 (another thread sets it)
        await asyncio.sleep(0.01)


def _embed(request):
    texts = request.body["input"]
    texts = [texts] if isinstance(texts, str) else texts
    data = [
        {"object": "embedding", "index": i, "embedding": [len(text), 0.5]} for i, text in enumerate(texts)
    ]
    usage = {"prompt_tokens": len(texts), "total_tokens": len(texts)}
    return json_reply({"object": "list", "model": request.body["model"], "data": data, "usage": usage})


def _count_tokens(request):
    request.read_as("messages")
    return json_reply({"input_tokens": request.tokens})
