"""Passing on the requests that Cutline does not manage."""

import asyncio

from app import jsontext
from app.core.history.message import Api
from app.dialects.base import Dialect, member
from app.dialects.requests import read_fields
from app.errors import UpstreamFailed
from app.services.proxy.client import ClientRequest, Responder
from app.services.proxy.outlet import Outlet
from app.services.proxy.streaming import StreamRelay
from app.upstream.client import Headers, Upstream, Upstreams

_LISTING_SECONDS = 10


def model_in(body: bytes) -> str:
    """Give the model that a body names. With none, the default upstream serves it."""
    model = member(read_fields(body), "model") if body else None
    return model if isinstance(model, str) else ""


async def relay(
    upstream: Upstream,
    method: str,
    path: str,
    api: Api | None,
    client: ClientRequest,
    responder: Responder,
    dialect: Dialect | None = None,
) -> None:
    """Pass a request on unchanged. Given its `dialect`, a stream that breaks off ends in an error event."""
    response = await client.pass_on(upstream, method, path, api, client.body)
    try:
        if not response.is_stream:
            return await responder.respond(response.status, response.headers, await response.read())
        if dialect and response.ok:
            outlet = Outlet(responder, dialect)
            refused = await StreamRelay(dialect.assembler(False), response, outlet).run(store=None)
            return await outlet.respond(refused.status, refused.headers, refused.body) if refused else None
        await responder.start(response.status, response.headers)
        async for chunk in response.chunks():
            await responder.write(chunk)
        return await responder.write(b"", last=True)
    finally:
        await response.close()


async def list_models(
    upstreams: Upstreams, api: Api | None, client: ClientRequest, responder: Responder
) -> None:
    """List the models that each upstream would be asked for. One that fails is left out."""
    if len(upstreams.all) == 1:
        return await relay(upstreams.all[0], "GET", "models", api, client, responder)

    async def listing(upstream: Upstream) -> tuple[int, Headers, bytes]:
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                response = await upstream.call(
                    "GET", "models", api=upstream.api or api, credential=client.credential
                )
                return response.status, response.headers, await response.read()
        except (UpstreamFailed, TimeoutError):
            return 0, [], b""

    listings = await asyncio.gather(*map(listing, upstreams.all))
    if not any(status == 200 for status, _, _ in listings):
        if not listings[-1][0]:
            raise UpstreamFailed("No upstream gave its list of models.")
        return await responder.respond(*listings[-1])
    models = [
        {"object": "model", **model}
        for upstream, (status, _, body) in zip(upstreams.all, listings, strict=True)
        for model in jsontext.objects_in(jsontext.loads_object(body).get("data"))
        if status == 200 and upstreams.serving(str(model.get("id"))) is upstream
    ]
    merged = jsontext.dumps({"object": "list", "data": models, "has_more": False})
    return await responder.respond(200, [(b"content-type", b"application/json")], merged)
