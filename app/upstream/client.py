"""Choosing an upstream, and calling it. Transport failures become our own errors here."""

import asyncio
import errno
import os
import ssl
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import parse_qs, quote, urlsplit

import aiohttp
import httpx

from app import metrics
from app.core.history.message import Api
from app.errors import UpstreamFailed, UpstreamSilent
from app.settings import Auth, Settings
from app.upstream.demo import demo_transport
from app.upstream.transports import transport_to, unread_bytes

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
# The `oauth-` beta says what kind of token is sent, so it is part of the credential. Other betas are left
# out, because they may not suit a summarizer, or may identify the client.
_SIGN_IN_BETA = b"oauth-"
_NOT_FORWARDED = {
    *_HOP_BY_HOP,
    *_CREDENTIALS,
    *(b"host", b"accept-encoding", b"expect", b"cookie", b"origin", b"referer", b"proxy-authorization"),
    *(b"x-workspace", b"x-agent", b"x-conversation-id", b"x-history"),
    *(b"x-cutline-key", b"x-project", b"x-folder", b"x-run-id", b"x-user-id", b"content-encoding"),
}
_NOT_RELAYED = {*_HOP_BY_HOP, b"content-encoding", b"date", b"server", b"set-cookie", b"alt-svc"}
_NOT_RELAYED_PREFIXES = (b"access-control-", b"strict-transport-", b"x-conversation-id", b"x-context-")
_ANTHROPIC_VERSION = (b"anthropic-version", b"2023-06-01")
BY_DEPLOYMENT = ("chat/completions", "embeddings")


def credential_in(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Return the headers that hold a caller's credential, and those that must be sent with it."""
    credential, companions = Headers(), Headers()
    for name, value in headers:
        if name in _CREDENTIALS:
            credential.append((name, value))
        elif name == b"chatgpt-account-id":
            companions.append((name, value))
        elif name == b"anthropic-beta":
            betas = [beta for beta in map(bytes.strip, value.split(b",")) if beta.startswith(_SIGN_IN_BETA)]
            companions += [(name, b",".join(betas))] if betas else []
    return credential and credential + companions


def has_key(credential: Headers) -> bool:
    """Tell whether a credential holds a key or a token, and not only an organization's or project's name."""
    return any(value and name.endswith((b"authorization", b"api-key")) for name, value in credential)


def is_subscription(credential: Headers) -> bool:
    """Tell whether a credential is a Claude or ChatGPT sign-in, rather than an API key."""
    return any(
        name in (b"chatgpt-account-id", b"anthropic-beta") or b"sk-ant-oat" in value
        for name, value in credential
    )


def without_credential(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [header for header in headers if header[0] not in _CREDENTIALS]


def forwardable(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [header for header in headers if header[0] not in _NOT_FORWARDED and header[0][:4] != b"sec-"]


class UpstreamResponse:
    """An upstream's response. Its receiver must close it, which ends the call."""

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
        by_name = dict(lowered)
        self.content_type, self._encoded = by_name.get(b"content-type", b""), b"content-encoding" in by_name
        self.is_stream = b"event-stream" in self.content_type

    async def chunks(self) -> AsyncIterator[bytes]:
        with _translating_errors("broke off its reply", "upstream_interrupted"):
            try:
                async for chunk in self._body():
                    yield chunk
            except (httpx.HTTPError, aiohttp.ClientError, OSError):
                if not self._encoded and (rest := unread_bytes(self._response.stream)):
                    yield rest
                raise

    async def read(self) -> bytes:
        try:
            with _translating_errors("broke off its reply", "upstream_interrupted"):
                return b"".join([chunk async for chunk in self._body()])
        finally:
            await self.close()

    async def close(self) -> None:
        await self._response.aclose()

    def _body(self) -> AsyncIterable[bytes]:
        """Return the body's chunks. With nothing to decode, httpx's layers would only add cost."""
        stream = self._response.stream
        assert isinstance(stream, httpx.AsyncByteStream)
        return self._response.aiter_bytes() if self._encoded else stream


@dataclass(slots=True)
class UpstreamError:
    """An upstream's error, which is held back from the client in case a retry succeeds."""

    status: int
    headers: Headers
    body: bytes
    complaint: bytes
    """The part of the body that describes the error."""


_parse_url = lru_cache(maxsize=256)(httpx.URL)


@dataclass(eq=False)
class Upstream:
    url: str
    api_key: str | None = field(repr=False)
    models: list[str]
    api: Api | None
    auth: Auth | None
    transport: httpx.AsyncBaseTransport
    timeouts: dict[str, float]
    is_default: bool = False
    """Only the default upstream can get a caller's own credential."""
    passes_credential: bool = False
    """Whether it gets the credential of every caller, and not only of those who send `X-Cutline-Key`."""

    def __post_init__(self) -> None:
        address, _, self._query = self.url.partition("?")
        self.url = address.rstrip("/")
        self._first_byte = metrics.first_byte.labels(urlsplit(self.url).netloc)

    @property
    def takes_credential(self) -> bool:
        """Whether it is sent each caller's own credential, rather than a configured key."""
        return self.is_default and not self.api_key

    @property
    def root(self) -> str:
        """The base URL of the server's native routes, which lie outside the OpenAI-compatible /v1."""
        return self.url.removesuffix("/v1")

    @property
    def has_deployments(self) -> bool:
        """Whether it is Azure's dated API, which names a model in the path."""
        return urlsplit(self.url).path == "/openai"

    def path_for(self, path: str, deployment: str) -> str:
        """Return the path that serves a model."""
        if path in BY_DEPLOYMENT and deployment and self.has_deployments:
            return f"deployments/{quote(deployment, safe='')}/{path}"
        return path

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
            key, auth = self.api_key.encode(), self.auth or ("x-api-key" if api == "messages" else "bearer")
            sent.append((b"authorization", b"Bearer " + key) if auth == "bearer" else (auth.encode(), key))
        elif self.is_default:
            sent += [header for header in credential if header[0] not in names]
        url = f"{self.root if at_root else self.url}/{path}"
        if self._query:
            own = parse_qs(self._query)
            query = "&".join(
                [
                    self._query,
                    *(pair for pair in query.split("&") if pair.partition("=")[0] not in ("", *own)),
                ]
            )
        if query:
            url = f"{url}?{query}"
        request = httpx.Request(
            method, _parse_url(url), headers=sent, content=body, extensions={"timeout": self.timeouts}
        )
        # The transport is called directly: a client would add cookies shared between callers, and cost time.
        started = time.perf_counter()
        with _translating_errors("cannot be reached", "upstream_unreachable"):
            # The transport's own timeout starts only once the body is sent.
            async with asyncio.timeout(self.timeouts["read"]):
                response = await self.transport.handle_async_request(request)
        if method == "POST" and not at_root:
            self._first_byte.observe(time.perf_counter() - started)
        return UpstreamResponse(response)


class Upstreams:
    def __init__(self, settings: Settings, *, only_if_set: bool = False) -> None:
        """With `only_if_set`, calls to the default upstream fail unless the settings name its URL."""
        timeouts = {"connect": settings.connect_timeout, "read": settings.upstream_timeout}
        if settings.demo:
            self.all = [
                Upstream("http://demo.invalid/v1", None, ["*"], None, None, demo_transport(), timeouts)
            ]
            return
        self.all = [
            Upstream(
                each.url, each.api_key, each.models, each.api, each.auth, transport_to(each.url), timeouts
            )
            for each in settings.upstreams
        ]
        url, key, auth = settings.upstream_url, settings.upstream_api_key, settings.upstream_auth
        is_unset = only_if_set and "upstream_url" not in settings.model_fields_set
        transport = httpx.MockTransport(_refuse) if is_unset else transport_to(url)
        default = Upstream(url, key, ["*"], None, auth, transport, timeouts, is_default=True)
        default.passes_credential = not settings.admin_key
        self.all.append(default)

    def serving(self, model: str) -> Upstream:
        """Find the first upstream whose patterns match. The default one comes last and matches all."""
        if len(self.all) == 1:
            return self.all[0]
        return next(
            upstream for upstream in self.all if any(fnmatchcase(model, glob) for glob in upstream.models)
        )

    async def close(self) -> None:
        for upstream in self.all:
            await upstream.transport.aclose()


def _refuse(_: httpx.Request) -> httpx.Response:
    raise UpstreamFailed(
        "No upstream is set. Start `cutline serve`, or export CUTLINE_UPSTREAM_URL and its "
        "CUTLINE_UPSTREAM_API_KEY.",
        code="upstream_unreachable",
    )


@contextmanager
def _translating_errors(what: str, code: str) -> Iterator[None]:
    try:
        yield
    except (httpx.ReadTimeout, TimeoutError) as error:
        raise UpstreamSilent("The upstream sent nothing for too long (CUTLINE_UPSTREAM_TIMEOUT).") from error
    except (httpx.HTTPError, aiohttp.ClientError, OSError) as error:
        # The error's own text may quote the URL, whose query can hold a key.
        late = (
            "no connection in time (CUTLINE_CONNECT_TIMEOUT)"
            if isinstance(error, httpx.ConnectTimeout)
            else None
        )
        reason = _reason_for(error.__cause__ or error) or late
        raise UpstreamFailed(f"The upstream {what}{f': {reason}' if reason else '.'}", code=code) from error


def _reason_for(error: BaseException) -> str | None:
    """Return the operating system's message for a network error.

    Python's own messages hold tuples and the names of C files.
    """
    error = getattr(error, "certificate_error", None) or getattr(error, "os_error", None) or error
    if isinstance(error, ssl.SSLError):
        return (
            f"the secure connection failed ({getattr(error, 'verify_message', None) or 'no TLS handshake'})"
        )
    if isinstance(error, OSError) and (error.errno or 0) in errno.errorcode:
        return os.strerror(error.errno or 0)
    return getattr(error, "strerror", None)
