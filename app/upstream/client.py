"""Choosing an upstream, and calling it. Transport failures become our own errors here."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from app.core.history.message import Api
from app.errors import UpstreamFailed, UpstreamSilent
from app.settings import Settings
from app.upstream.demo import demo_transport

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = {
    b"connection",
    b"keep-alive",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
    b"content-length",
}
_CREDENTIALS = {
    b"authorization",
    b"x-api-key",
    b"api-key",
    b"x-goog-api-key",
    b"openai-organization",
    b"openai-project",
}
_NOT_FORWARDED = {
    *_HOP_BY_HOP,
    *_CREDENTIALS,
    *(b"host", b"accept-encoding", b"expect", b"cookie", b"origin", b"referer", b"proxy-authorization"),
    *(b"x-workspace", b"x-agent", b"x-conversation-id", b"x-history"),
}
_NOT_RELAYED = {*_HOP_BY_HOP, b"content-encoding", b"date", b"server", b"set-cookie", b"alt-svc"}
_NOT_RELAYED_PREFIXES = (b"access-control-", b"strict-transport-", b"x-conversation-id", b"x-context-")
_ANTHROPIC_VERSION = (b"anthropic-version", b"2023-06-01")


def credential_in(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [header for header in headers if header[0] in _CREDENTIALS]


def forwardable(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [header for header in headers if header[0] not in _NOT_FORWARDED and header[0][:4] != b"sec-"]


class UpstreamResponse:
    """An upstream's response. Whoever gets one closes it, which ends the call."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self.status = response.status_code
        self.ok = 200 <= self.status < 300
        lowered = [(name.lower(), value) for name, value in response.headers.raw]
        self.headers = [
            header
            for header in lowered
            if header[0] not in _NOT_RELAYED and not header[0].startswith(_NOT_RELAYED_PREFIXES)
        ]
        self.content_type = dict(lowered).get(b"content-type", b"")
        self.is_stream = b"event-stream" in self.content_type

    async def chunks(self) -> AsyncIterator[bytes]:
        with _translated("broke off its reply", "upstream_interrupted"):
            async for chunk in self._response.aiter_bytes():
                yield chunk

    async def read(self) -> bytes:
        try:
            with _translated("broke off its reply", "upstream_interrupted"):
                return await self._response.aread()
        finally:
            await self.close()

    async def close(self) -> None:
        await self._response.aclose()


@dataclass(slots=True)
class UpstreamError:
    """An upstream's error, held back from the client in case a retry cures it."""

    status: int
    headers: Headers
    body: bytes
    complaint: bytes
    """The part of the body that tells the error."""


_parsed = lru_cache(maxsize=256)(httpx.URL)


@dataclass(eq=False)
class Upstream:
    url: str
    api_key: str | None = field(repr=False)
    models: list[str]
    api: Api | None
    passes_credential: bool
    """Whether the caller's own credential goes to it. Only the default upstream's can."""
    transport: httpx.AsyncBaseTransport
    timeouts: dict[str, float]

    def __post_init__(self) -> None:
        address, _, self._query = self.url.partition("?")
        self.url = address.rstrip("/")

    @property
    def root(self) -> str:
        """Where a server keeps its own routes, beside the OpenAI-compatible ones."""
        return self.url.removesuffix("/v1")

    async def call(
        self,
        method: str,
        path: str,
        *,
        api: Api | None,
        credential: Headers,
        headers: Iterable[tuple[bytes, bytes]] = (),
        query: str = "",
        body: bytes = b"",
        at_root: bool = False,
    ) -> UpstreamResponse:
        sent = [*headers, (b"accept-encoding", b"identity")]
        names = {name for name, _ in sent}
        if body and b"content-type" not in names:
            sent.append((b"content-type", b"application/json"))
        if api == "messages" and _ANTHROPIC_VERSION[0] not in names:
            sent.append(_ANTHROPIC_VERSION)
        if self.api_key:
            key = self.api_key.encode()
            sent.append((b"x-api-key", key) if api == "messages" else (b"authorization", b"Bearer " + key))
        elif self.passes_credential:
            sent += credential
        url = f"{self.root if at_root else self.url}/{path}"
        if query := "&".join(filter(None, [self._query, query])):
            url = f"{url}?{query}"
        request = httpx.Request(
            method, _parsed(url), headers=sent, content=body, extensions={"timeout": self.timeouts}
        )
        # The transport is called directly: a client would add cookies shared between callers, and cost time.
        with _translated("cannot be reached", "upstream_unreachable"):
            return UpstreamResponse(await self.transport.handle_async_request(request))


class Upstreams:
    def __init__(self, settings: Settings) -> None:
        timeouts = {"connect": settings.connect_timeout, "read": settings.upstream_timeout}
        if settings.demo:
            self.all = [
                Upstream("http://demo.invalid/v1", None, ["*"], None, False, demo_transport(), timeouts)
            ]
            return
        self.all = [
            Upstream(
                extra.url, extra.api_key, extra.models, extra.api, False, _transport(extra.url), timeouts
            )
            for extra in settings.upstreams
        ]
        url, key = settings.upstream_url, settings.upstream_api_key
        self.all.append(Upstream(url, key, ["*"], None, not settings.admin_key, _transport(url), timeouts))

    def serving(self, model: str) -> Upstream:
        """Find the first upstream whose patterns match. The default one comes last and matches all."""
        return next(
            upstream for upstream in self.all if any(fnmatchcase(model, glob) for glob in upstream.models)
        )

    async def close(self) -> None:
        for upstream in self.all:
            await upstream.transport.aclose()


def _transport(url: str) -> httpx.AsyncBaseTransport:
    address = urlsplit(url)
    proxy = None if proxy_bypass(address.netloc) else getproxies().get(address.scheme)
    return AiohttpTransport(
        # Plain HTTP has no use for the certificate store, which is slow to load.
        verify=address.scheme == "https" or bool(proxy),
        proxy=httpx.Proxy(proxy) if proxy else None,
        # Idle connections are dropped before the 5 seconds after which common servers close them.
        limits=httpx.Limits(max_connections=None, keepalive_expiry=4),
    )


@contextmanager
def _translated(what: str, code: str) -> Iterator[None]:
    try:
        yield
    except httpx.ReadTimeout as error:
        raise UpstreamSilent("The upstream sent nothing for too long (CUTLINE_UPSTREAM_TIMEOUT).") from error
    except (httpx.HTTPError, aiohttp.ClientError, OSError) as error:
        # The error's own text may quote the URL, whose query can hold a key.
        cause = error.__cause__ or error
        reason = getattr(cause, "strerror", None) or type(cause).__name__
        raise UpstreamFailed(f"The upstream {what}: {reason}", code=code) from error
