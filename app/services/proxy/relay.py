"""Passing on the requests that Cutline does not manage."""

import asyncio
import dataclasses
import re
from urllib.parse import quote

from python_multipart import multipart

from app import jsontext
from app.core.history.message import Api
from app.dialects.base import Dialect, member
from app.dialects.requests import read_fields
from app.errors import BadRequest, Forbidden, Invalid, NotFound, UpstreamFailed
from app.services.proxy.client import ClientRequest, Responder, ResponseWriter
from app.services.proxy.limits import check_key
from app.services.proxy.parse import Unmanaged, parse
from app.services.proxy.prepare import RetryState, prepare_from_database
from app.services.proxy.relay_charging import charged
from app.services.proxy.streaming import StreamRelay
from app.services.runtime import Runtime
from app.upstream.client import Headers, Upstream, UpstreamError, Upstreams, has_key

_LISTING_SECONDS = 10
# These routes store nothing upstream. The audio routes are listed one by one, because `audio/voices` and
# `audio/voice_consents` do store what they are sent.
_STATELESS = re.compile(
    r"(deployments/(?P<deployment>[^/]+)/)?(?P<route>moderations|completions|(alpha/)?search"
    r"|images/(generations|edits|variations)|audio/(speech|transcriptions|translations))"
)
# A chat under a mistyped base URL would be answered, but neither stored nor cut.
_MISPLACED = re.compile(r"(^|/)(v1/messages|chat/completions|responses)$|^v1/")


async def model_in(client: ClientRequest) -> str:
    """Return the model that a body names, or an empty string, which selects the default upstream."""
    if client.body.startswith(b"--"):
        return await client.body_lane.run(lambda: _model_in_form(client))
    model = client.body and await client.body_lane.run(lambda: member(read_fields(client.body), "model"))
    return model if isinstance(model, str) else ""


def _model_in_form(client: ClientRequest) -> str:
    """Read the `model` field of a multipart form, in which images and audio are uploaded."""
    model = b""

    def read(field: multipart.Field) -> None:
        nonlocal model
        if field.field_name == b"model":
            model = field.value or b""

    headers = {"Content-Type": client.all_headers.get(b"content-type", b"")}
    try:
        # Files stay in memory, where the body is already.
        parser = multipart.create_form_parser(headers, read, None, {"MAX_MEMORY_FILE_SIZE": len(client.body)})
        parser.write(client.body)
    except ValueError:
        raise BadRequest("The body is not JSON, nor the form that its Content-Type describes.") from None
    return model.decode(errors="replace")


async def other_route(
    runtime: Runtime, method: str, path: str, api: Api | None, client: ClientRequest, responder: Responder
) -> None:
    """Relay a route that Cutline does not know, unless that could expose one caller's data to another."""
    if _MISPLACED.search(path):
        raise NotFound(f"There is no route {path} under this base URL. Check the client's base URL.")
    model, route = None, path
    if method == "POST" and (stateless := _STATELESS.fullmatch(path)):
        model, route = await model_in(client) or stateless["deployment"] or "", stateless["route"]
        upstream = runtime.upstreams.serving(model)
        path = path if upstream.has_deployments else route
        client.deployment = stateless["deployment"] or ""
    elif client.caller.limited_key_id:
        raise Forbidden(
            f"This key has a list of models or a budget, and Cutline cannot tell what {method} {path} uses."
        )
    else:
        upstream = runtime.upstreams.all[-1]
        if not (upstream.takes_credential and has_key(client.credential)):
            raise NotFound(
                f"{method} {path} is relayed only with the caller's own credential, to an upstream that has "
                "no key set. Under a shared key, callers could reach each other's data."
            )
    async with charged(runtime, upstream, method, route, model, client, responder) as charging:
        await relay(upstream, method, quote(path, safe="/:@"), api, client, charging)


async def in_deployment(client: ClientRequest, deployment: str) -> ClientRequest:
    """Return the request with its Azure deployment set, which also serves as the model if it names none."""
    if not deployment.strip("."):
        raise NotFound("The path holds a relative step.")

    def with_model() -> bytes:
        fields = read_fields(client.body)
        if member(fields, "model"):
            return client.body
        return jsontext.join_object({**fields, "model": jsontext.dumps(deployment)})

    return dataclasses.replace(client, body=await client.body_lane.run(with_model), deployment=deployment)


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
        # Audio and files are passed on as they come.
        if not response.is_stream and (b"json" in response.content_type or response.status != 200):
            return await responder.respond(response.status, response.headers, await response.read())
        if dialect and response.ok and response.is_stream:
            writer = ResponseWriter(responder, dialect)
            stream = StreamRelay(dialect.assembler(False), response, writer)
            if isinstance(answer := await stream.receive(), UpstreamError):
                return await writer.respond(answer.status, answer.headers, answer.body)
            return await stream.finish() if answer else None
        await responder.start(response.status, response.headers)
        async for chunk in response.chunks():
            await responder.write(chunk)
        return await responder.write(b"", last=True)
    finally:
        await response.close()


async def count_tokens(
    runtime: Runtime, dialect: Dialect, path: str, client: ClientRequest, responder: Responder
) -> None:
    """Have the upstream count the request as Cutline would send it.

    A body that Cutline cannot manage or finds invalid is relayed unchanged.
    """
    model = await model_in(client)
    check_key(runtime, client, model, {}, is_free=True)
    try:
        outgoing = await prepare_from_database(runtime, await parse(runtime, dialect, client), RetryState())
        body = outgoing.body
        responder.headers[b"x-context-hidden-turns"] = b"%d" % outgoing.stats.hidden_turns
    except (Unmanaged, Invalid):
        body = client.body
    upstream = runtime.upstreams.serving(model)
    await relay(upstream, "POST", path, dialect.api, dataclasses.replace(client, body=body), responder)


async def list_models(
    upstreams: Upstreams, api: Api | None, client: ClientRequest, responder: Responder
) -> None:
    """List the models of all upstreams, keeping those that are routed there and that the key may use."""
    if len(upstreams.all) == 1 and not client.caller.models:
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
        if status == 200
        and upstreams.serving(str(model.get("id"))) is upstream
        and client.caller.may_use(str(model.get("id")))
    ]
    merged = jsontext.dumps({"object": "list", "data": models, "has_more": False})
    return await responder.respond(200, [(b"content-type", b"application/json")], merged)
