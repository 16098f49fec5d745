"""Calling a Cutline server's REST API. The standard library's client is used, since it loads quickly."""

import json
import os
import re
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import click
from dotenv import dotenv_values

from app.lazy import cached_property
from app.names import DEFAULT, is_loopback

_SECONDS = 60
WHILE_IT_WORKS = 3600


class Server:
    def __init__(self, url: str, key: str | None) -> None:
        self.url, self.key = _checked(url), key and key.strip()
        if self.key and not re.fullmatch(r"[!-~]+", self.key):
            raise click.ClickException("CUTLINE_KEY must be printable ASCII with no spaces")
        self.is_local = is_loopback(urlsplit(self.url).hostname or "")
        self._opener = build_opener(ProxyHandler({} if self.is_local else None))

    @classmethod
    def from_settings(cls) -> "Server":
        """Find the server that the variables name, or else `.env`, or else the local one."""
        try:
            saved = dotenv_values(".env", encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise click.ClickException(f".env cannot be read as UTF-8 text: {error}") from None
        settings = {
            name.upper(): value for each in (saved, os.environ) for name, value in each.items() if value
        }
        local = f"http://127.0.0.1:{settings.get('CUTLINE_PORT', '8700').strip()}"
        return cls(settings.get("CUTLINE_URL", local), settings.get("CUTLINE_KEY"))

    @cached_property
    def access(self) -> Mapping[str, Any]:
        """What the key may reach."""
        return self.call("GET", "/access")

    def workspace(self, name: str | None) -> str:
        """Return the workspace that was named, or else the key's, or else the default one."""
        return name if name is not None else (self.key and self.access.get("workspace")) or DEFAULT

    def workspace_path(self, name: str | None) -> str:
        return f"/workspaces/{segment(self.workspace(name))}"

    def conversation_path(self, workspace: str | None, conversation_id: str) -> str:
        return f"{self.workspace_path(workspace)}/conversations/{segment(conversation_id)}"

    def call(
        self, method: str, path: str, body: object = None, *, seconds: float = _SECONDS, **query: object
    ) -> dict[str, Any]:
        """Call a route under /api/v1. Whatever goes wrong is raised as one line."""
        asked = urlencode(
            {name: value for name, value in query.items() if value is not None}, errors="replace"
        )
        content = None if body is None else json.dumps(body).encode()
        request = Request(f"{self.url}/api/v1{path}?{asked}".removesuffix("?"), content, method=method)
        if self.key:
            request.add_unredirected_header("Authorization", f"Bearer {self.key}")
        try:
            try:
                response = self._opener.open(request, timeout=seconds)
            except HTTPError as refusal:
                response = refusal
            with response:
                return self._read(response.status, response.read())
        except (OSError, HTTPException, UnicodeError) as error:
            cause = getattr(error, "reason", error)
            raise click.ClickException(
                f"No answer from {self.url}: {getattr(cause, 'strerror', None) or cause}. "
                "Start `cutline serve`, or set CUTLINE_URL."
            ) from None

    def _read(self, status: int, content: bytes) -> dict[str, Any]:
        try:
            answer = json.loads(content)
        except ValueError:
            answer = None
        match answer:
            case dict() if status < 300:
                return answer
            case {"error": {"message": message}} if status != 401:
                raise click.ClickException(str(message))
            case _ if status == 401:
                problem = "refused the key in" if self.key else "needs a key in"
                raise click.ClickException(f"{self.url} {problem} CUTLINE_KEY.")
        raise click.ClickException(
            f"{self.url} answered {status}, and not as Cutline does. Check CUTLINE_URL."
        )


def segment(name: str) -> str:
    """Spell a name as one part of a path, so that it cannot name another route."""
    if not name.strip(".") or "/" in name:
        raise click.UsageError(f"{name!r} is not an id or a name")
    return quote(name, safe="", errors="replace")


def _checked(url: str) -> str:
    """Return a server's address without the /v1 of a client's base URL."""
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
