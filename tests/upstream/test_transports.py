"""Proxy variables are read as httpx reads them, and no wait for an upstream is endless."""

import socket

import pytest

from app.errors import UpstreamSilent
from app.settings import Settings, StartupError
from app.upstream.client import Upstreams
from app.upstream.transports import transport_to
from tests.support.environment import LOOPBACK

URL = f"http://{LOOPBACK}:9/v1"
PROXY = f"{LOOPBACK}:3128"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for kind in ("http", "https", "all", "no"):
        for name in (f"{kind}_proxy", f"{kind}_proxy".upper()):
            monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("variables", "proxied"),
    [
        ({"HTTP_PROXY": PROXY}, True),
        ({"all_proxy": f"http://{PROXY}"}, True),
        ({"HTTPS_PROXY": PROXY}, False),
        ({"HTTP_PROXY": PROXY, "NO_PROXY": f"localhost, {LOOPBACK}"}, False),
        ({"HTTP_PROXY": PROXY, "NO_PROXY": "localhost,*"}, False),
    ],
)
def test_the_environment_chooses_the_proxy(monkeypatch, variables, proxied):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    proxy = transport_to(URL).proxy

    assert (proxy and str(proxy.url)) == (f"http://{PROXY}" if proxied else None)


def test_a_malformed_proxy_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"ftp://user:secret@{PROXY}")
    with pytest.raises(StartupError, match="HTTP_PROXY") as raised:
        transport_to(URL)
    assert "secret" not in str(raised.value)


async def test_the_timeout_covers_a_body_that_the_upstream_never_reads():
    with socket.create_server((LOOPBACK, 0)) as deaf:
        url = f"http://{LOOPBACK}:{deaf.getsockname()[1]}/v1"
        upstreams = Upstreams(Settings(upstream_url=url, upstream_timeout=0.2))
        with pytest.raises(UpstreamSilent):
            await upstreams.serving("").call(
                "POST", "embeddings", api=None, credential=[], body=bytes(16_000_000)
            )
        await upstreams.close()
