"""The connections to an upstream, direct or through the proxy that the environment names."""

import ssl
from functools import cache
from urllib.request import getproxies

import httpx
from httpx_aiohttp import HttpxAiohttpClient
from httpx_aiohttp.transport import AiohttpResponseStream

from app.settings import StartupError


def transport_to(url: str) -> httpx.AsyncBaseTransport:
    """Return the transport that httpx would use for a URL, given the proxy variables."""
    # Plain HTTP has no use for the certificate store, which is slow to load.
    secure = any(address.lower().startswith("https:") for address in (url, *getproxies().values()))
    # Idle connections are dropped before the 5 seconds after which common servers close them.
    limits = httpx.Limits(max_connections=None, keepalive_expiry=4)
    try:
        client = HttpxAiohttpClient(verify=secure and _certificates(), limits=limits)
    except (ValueError, httpx.InvalidURL):
        # The library's own error message would quote the proxy's password.
        raise StartupError(
            "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY holds a malformed address."
        ) from None
    return client._transport_for_url(httpx.URL(url))


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def unread_bytes(stream: object) -> bytes:
    """Return what arrived just before a connection broke. aiohttp raises its error without returning that."""
    if not isinstance(stream, AiohttpResponseStream):
        return b""
    return stream._aiohttp_response.content._read_nowait(-1)
