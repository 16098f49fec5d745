"""Codex, as of 0.177.3."""

import json
import subprocess
import tomllib
from functools import reduce
from pathlib import Path

import click

from app.cli.agents.base import (
    KEY_HEADER,
    PROVIDER_URLS,
    Agent,
    Launch,
    Route,
    Settings,
    merged,
    parsed,
    text_at,
)
from app.lazy import cached_property

_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_OVERRIDE = ("-c", "--config")
# The built-in provider takes no headers, so one that signs in the same way stands in for it.
_LIKE_BUILT_IN = {
    "name": "Cutline",
    "wire_api": "responses",
    "requires_openai_auth": True,
    "env_http_headers.OpenAI-Organization": "OPENAI_ORGANIZATION",
    "env_http_headers.OpenAI-Project": "OPENAI_PROJECT",
}


class Codex(Agent):
    name = "codex"

    def own_upstream(self) -> str | None:
        if self._provider != "openai":
            return text_at(self._settings, "model_providers", self._provider, "base_url")
        return text_at(self._settings, "openai_base_url") or self.variables.get("OPENAI_BASE_URL")

    def usual_upstream(self) -> str:
        return _CHATGPT_URL if self._signed_in_to_chatgpt() else PROVIDER_URLS["openai"]

    def launch(self, route: Route, folder: Path) -> Launch:
        built_in = self._provider == "openai"
        provider = "cutline" if built_in else self._provider
        fields = {
            **(_LIKE_BUILT_IN if built_in else {}),
            "base_url": f"{route.base}/v1",
            "supports_websockets": False,
            **{f"http_headers.{name}": value for name, value in route.tags.items()},
        }
        overrides = {"model_provider": provider, "mcp_servers.cutline.url": route.mcp}
        if route.key:
            # The key goes by a variable, since other users can read a command line.
            by_variable = f"env_http_headers.{KEY_HEADER}"
            fields[by_variable] = overrides[f"mcp_servers.cutline.{by_variable}"] = "CUTLINE_KEY"
        settings = {**overrides, **{f"model_providers.{provider}.{name}": it for name, it in fields.items()}}
        added = [part for name, value in settings.items() for part in ("-c", f"{name}={json.dumps(value)}")]
        return Launch(self.after_flags(_OVERRIDE, added), {"CUTLINE_KEY": route.key} if route.key else {})

    @cached_property
    def _home(self) -> Path:
        return self.folder("CODEX_HOME", ".codex")

    @cached_property
    def _settings(self) -> Settings:
        given = merged(*(_override(text) for text, _ in self.flags(*_OVERRIDE)))
        saved = merged(parsed(self._home / "config.toml", tomllib.loads))
        if profile := self.flag("-p", "--profile") or text_at(merged(saved, given), "profile"):
            in_own_file = parsed(self._home / f"{profile}.config.toml", tomllib.loads)
            saved = merged(saved, merged(saved.get("profiles")).get(profile), in_own_file)
        return merged(saved, given)

    @cached_property
    def _provider(self) -> str:
        name = "oss" if "--oss" in self.arguments else text_at(self._settings, "model_provider") or "openai"
        if name != "openai" and name not in merged(self._settings.get("model_providers")):
            raise click.ClickException(
                f"Codex's provider {name} cannot be redirected. Define one under [model_providers]."
            )
        return name

    def _signed_in_to_chatgpt(self) -> bool:
        by_key = text_at(self._settings, "model_providers", self._provider, "env_key")
        if by_key or self.variables.get("CODEX_API_KEY"):
            return False
        if text_at(self._settings, "cli_auth_credentials_store") in ("keyring", "auto"):
            status = subprocess.run(["codex", "login", "status"], capture_output=True, check=False)
            return b"ChatGPT" in status.stdout + status.stderr
        saved = merged(parsed(self._home / "auth.json", json.loads))
        return bool(saved.get("tokens")) and saved.get("auth_mode") != "apikey"


def _override(text: str) -> Settings:
    """Read `a.b=value` as Codex does: a value that is not TOML is a string."""
    path, _, given = text.partition("=")
    try:
        value = tomllib.loads(f"value={given}")["value"]
    except tomllib.TOMLDecodeError:
        value = given.strip()
    nested: Settings = reduce(lambda inner, name: {name: inner}, reversed(path.strip().split(".")), value)
    return nested
