"""A client for Cutline's REST API. It uses `urllib`, which is much quicker to import than httpx."""

import json
import re
import socket
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import click

from app.lazy import cached_property
from app.names import DEFAULT, is_loopback

_TIMEOUT_SECONDS = 60
_CONNECT_SECONDS = 2
# This timeout is for calls that may take a long time, such as a summary, an export or an erasure.
LONG_TIMEOUT_SECONDS = 3600
_JSON_HEADERS = {"Content-Type": "application/json", "Accept": "application/json"}


class Missing(click.ClickException):
    """The server answered 404."""


class Server:
    """A Cutline server that commands call, with its URL and the key to send."""

    def __init__(self, url: str, key: str | None) -> None:
        self.default_workspace: str | None = None
        self.run: str | None = None
        """The id of the run that the command was started in."""
        self.url, self.key = _checked_url(url), key and key.strip()
        if self.key and not re.fullmatch(r"[!-~]+", self.key):
            raise click.ClickException("CUTLINE_KEY must be printable ASCII with no spaces")
        self.is_local = is_loopback(urlsplit(self.url).hostname or "")
        self._opener = build_opener(ProxyHandler({} if self.is_local else None))

    def is_listening(self) -> bool:
        parts = urlsplit(self.url)
        try:
            socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
        except OSError:
            return False
        return True

    @cached_property
    def access(self) -> Mapping[str, Any]:
        """The reply of `/access`, which says what the key is allowed to do."""
        return self.call("GET", "/access")

    def require_current(self) -> None:
        """Raise an error if the server is an older release, without the routes that commands now use."""
        if "version" not in self.access:
            raise click.ClickException(f"{self.url} runs an older Cutline than this command. Upgrade it.")

    def workspace(self, name: str | None) -> str:
        """Return the workspace that was named, or else the run's, the key's or the default one."""
        if name is not None:
            return name
        return self.default_workspace or (self.key and self.access.get("workspace")) or DEFAULT

    def workspace_path(self, name: str | None) -> str:
        return f"/workspaces/{segment(self.workspace(name))}"

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        seconds: float = _TIMEOUT_SECONDS,
        **query: object,
    ) -> dict[str, Any]:
        """Call a route under /api/v1, and return its JSON. Any failure raises a one-line `ClickException`."""
        query_string = urlencode(
            {name: value for name, value in query.items() if value is not None}, errors="replace"
        )
        content = None if body is None else json.dumps(body).encode()
        return self._decode_reply(
            *self.send(method, f"/api/v1{path}?{query_string}".removesuffix("?"), content, seconds)
        )

    def pages(self, path: str, **query: Any) -> dict[str, Any]:
        """Fetch every page of a list, and return them joined as one page."""
        found = self.call("GET", path, limit=1000, **query)
        while found["next_cursor"]:
            page = self.call("GET", path, limit=1000, cursor=found["next_cursor"], **query)
            found = {**page, "data": found["data"] + page["data"]}
        return found

    def send(self, method: str, target: str, content: bytes | None, seconds: float) -> tuple[int, bytes]:
        """Make one request, and return its reply's status and body."""
        request = Request(self.url + target, content, _JSON_HEADERS, method=method)
        if self.key:
            request.add_unredirected_header("Authorization", f"Bearer {self.key}")
        try:
            try:
                response = self._opener.open(request, timeout=seconds)
            except HTTPError as refusal:
                response = refusal
            with response:
                return response.status, response.read()
        except (OSError, HTTPException, UnicodeError) as error:
            cause = getattr(error, "reason", error)
            raise click.ClickException(
                f"No answer from {self.url}: {getattr(cause, 'strerror', None) or cause}. "
                "Start `cutline serve`, or set CUTLINE_URL."
            ) from None

    def _decode_reply(self, status: int, content: bytes) -> dict[str, Any]:
        try:
            answer = json.loads(content)
        except ValueError:
            answer = None
        match answer:
            case dict() if status < 300:
                return answer
            case None if status == 204:
                return {}
            case {"error": {"message": message}} if status != 401:
                raise (Missing if status == 404 else click.ClickException)(str(message))
            case _ if status == 401:
                problem = "refused the key in" if self.key else "needs a key in"
                raise click.ClickException(f"{self.url} {problem} CUTLINE_KEY.")
        raise click.ClickException(
            f"{self.url} answered {status}, and not as Cutline does. Check CUTLINE_URL."
        )


def segment(name: str) -> str:
    """Quote a name as one segment of a URL's path. A name that could reach another route is refused."""
    if not name.strip(".") or "/" in name:
        raise click.UsageError(f"{name!r} is not an id or a name")
    return quote(name, safe="", errors="replace")


def _checked_url(url: str) -> str:
    """Validate a server's URL, and return it without the /v1 that a client's base URL ends in."""
    url = url.strip().rstrip("/").removesuffix("/v1")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return url
    except ValueError:
        pass
    raise click.ClickException(
        "CUTLINE_URL must be an http:// or https:// URL, such as http://127.0.0.1:8700"
    )
