"""Passing on the requests that Cutline does not manage."""

import asyncio

from app import jsontext
from app.dialects.base import Dialect, member
from app.dialects.parsing import read_fields
from app.errors import UpstreamFailed
from app.services.proxy.calls import Call, Client
from app.services.proxy.streaming import StreamRelay
from app.upstream.client import Headers, Upstream, Upstreams
from app.views import Api

_LISTING_SECONDS = 10


def model_in(body: bytes) -> str:
    """Empty if the body names none, which leaves the choice to the default upstream."""
    model = member(read_fields(body), "model") if body else None
    return model if isinstance(model, str) else ""


async def relay(
    upstream: Upstream,
    method: str,
    path: str,
    api: Api | None,
    call: Call,
    client: Client,
    dialect: Dialect | None = None,
) -> None:
    """With the `dialect` of its reply, a stream that breaks off ends in that API's error event."""
    answer = await call.pass_on(upstream, method, path, api, call.body)
    try:
        if not answer.is_stream:
            return await client.respond(answer.status, answer.headers, await answer.read())
        if dialect and answer.ok:
            refused = await StreamRelay(dialect, dialect.assembler(False), answer, client).run(store=None)
            return await client.respond(refused.status, refused.headers, refused.body) if refused else None
        await client.start(answer.status, answer.headers)
        async for chunk in answer.chunks():
            await client.write(chunk)
        return await client.write(b"", last=True)
    finally:
        await answer.close()


async def list_models(upstreams: Upstreams, api: Api | None, call: Call, client: Client) -> None:
    """Each upstream's models that requests would be routed to it for. One that fails is left out."""
    if len(upstreams.all) == 1:
        return await relay(upstreams.all[0], "GET", "models", api, call, client)

    async def listing(upstream: Upstream) -> tuple[int, Headers, bytes]:
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                answer = await upstream.call(
                    "GET", "models", api=upstream.api or api, credential=call.credential
                )
                return answer.status, answer.headers, await answer.read()
        except (UpstreamFailed, TimeoutError):
            return 0, [], b""

    listings = await asyncio.gather(*map(listing, upstreams.all))
    if not any(status == 200 for status, _, _ in listings):
        if not listings[-1][0]:
            raise UpstreamFailed("No upstream gave its list of models.")
        return await client.respond(*listings[-1])
    models = [
        {"object": "model", **model}
        for upstream, (status, _, body) in zip(upstreams.all, listings, strict=True)
        for model in jsontext.objects_in(jsontext.loads_object(body).get("data"))
        if status == 200 and upstreams.serving(str(model.get("id"))) is upstream
    ]
    merged = jsontext.dumps({"object": "list", "data": models, "has_more": False})
    return await client.respond(200, [(b"content-type", b"application/json")], merged)
