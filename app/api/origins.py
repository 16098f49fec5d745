"""Keeping web pages away from a service that asks for no key."""

from functools import lru_cache
from urllib.parse import urlsplit

from app.errors import Forbidden
from app.names import is_loopback


def check_origin(host: bytes, origin: bytes | None, any_host: bool) -> None:
    """Refuse a foreign `Host`, which is how DNS rebinding shows, and the `Origin` of another site's page."""
    if not any_host and not _on_loopback(b"//" + host):
        message = "Without CUTLINE_ADMIN_KEY or --no-auth, Cutline answers only to localhost."
        raise Forbidden(message, param="Host", code="foreign_host")
    if (
        origin is not None
        and origin.partition(b"://")[2].lower() != host.lower()
        and not _on_loopback(origin)
    ):
        message = "Without CUTLINE_ADMIN_KEY, Cutline takes no requests from other sites' pages."
        raise Forbidden(message, param="Origin", code="foreign_origin")


@lru_cache(maxsize=64)
def _on_loopback(url: bytes) -> bool:
    try:
        return is_loopback(urlsplit(url.decode()).hostname or "")
    except ValueError:
        return False
