"""Launching Codex, as of 0.177.3."""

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
    parse_file,
    text_at,
)
from app.cli.agents.codex_sessions import resumed_provider
from app.cli.terminal import notice
from app.lazy import cached_property

_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_OVERRIDE = ("-c", "--config")
_BUILT_IN, _STAND_IN = "openai", "cutline"
# Codex's built-in provider cannot send extra headers, so a stand-in provider with these settings replaces it
# when a Cutline key must be sent. Its `name` is "OpenAI" because Codex offers web search only under that
# name.
_LIKE_BUILT_IN = {
    "name": "OpenAI",
    "wire_api": "responses",
    "requires_openai_auth": True,
    "env_http_headers.OpenAI-Organization": "OPENAI_ORGANIZATION",
    "env_http_headers.OpenAI-Project": "OPENAI_PROJECT",
}
_SYSTEM_FOLDER = Path("/etc/codex")


class Codex(Agent):
    name = "codex"

    def configured_upstream(self) -> str | None:
        if self._is_user_defined(self._provider):
            return text_at(self._settings, "model_providers", self._provider, "base_url")
        return text_at(self._settings, "openai_base_url")

    def default_upstream(self) -> str:
        if self.variables.get("OPENAI_BASE_URL"):
            notice("Codex ignores OPENAI_BASE_URL, and so does this run. To use it, pass --upstream.")
        return _CHATGPT_URL if self._signed_in_to_chatgpt() else PROVIDER_URLS["openai"]

    def launch(self, route: Route, folder: Path) -> Launch:
        self.refuse_flags("--cloud", "--remote")
        provider, key = self._provider_for(route), {f"env_http_headers.{KEY_HEADER}": "CUTLINE_KEY"}
        settings: Settings = {"mcp_servers.cutline.url": route.mcp}
        if provider == _BUILT_IN:
            settings["openai_base_url"] = f"{route.tagged_base}/v1"
        else:
            fields = {
                **({} if self._is_user_defined(provider) else _LIKE_BUILT_IN),
                "base_url": f"{route.base}/v1",
                "supports_websockets": False,
                **{f"http_headers.{name}": value for name, value in route.tags.items()},
                # The key is passed in a variable, since other users of the machine can read a command line.
                **(key if route.key else {}),
            }
            settings["model_provider"] = provider
            settings |= {f"model_providers.{provider}.{name}": it for name, it in fields.items()}
            if not self._is_user_defined(provider):
                self.obstacle_to_resuming = f"the session belongs to the provider `{_STAND_IN}`"
        if route.key:
            settings |= {f"mcp_servers.cutline.{name}": it for name, it in key.items()}
        added = [part for name, value in settings.items() for part in ("-c", f"{name}={json.dumps(value)}")]
        return Launch(
            self.insert_after_flags(_OVERRIDE, added), {"CUTLINE_KEY": route.key} if route.key else {}
        )

    def resume_arguments(self, session: str | None) -> list[str]:
        kept = self.flags_to_repeat("-p", "--profile", "-C", "--cd", *_OVERRIDE)
        # Only `exec` takes this flag.
        command = ["exec", "--ignore-user-config"] if self.has_flag("--ignore-user-config") else []
        return [*kept, *command, "resume", session or "--last"]

    def working_folder(self) -> Path:
        return Path(self.flag("-C", "--cd") or ".").resolve()

    def _provider_for(self, route: Route) -> str:
        """Return the provider to run Codex with.

        This is the configured one, except that the stand-in replaces the built-in provider if a key must be
        sent, or if the session being resumed was started under the stand-in.
        """
        if self._provider != _BUILT_IN:
            return self._provider
        among = [_BUILT_IN] if self._is_user_defined(_STAND_IN) else [_BUILT_IN, _STAND_IN]
        resumed = resumed_provider(self._home, self.arguments, self.working_folder(), among)
        if route.key and resumed == _BUILT_IN:
            raise click.ClickException(
                "This session belongs to Codex's built-in provider, which cannot send a Cutline key. "
                "Resume it on a private server, without CUTLINE_URL and CUTLINE_ADMIN_KEY."
            )
        return _STAND_IN if route.key or resumed == _STAND_IN else _BUILT_IN

    def _is_user_defined(self, provider: str) -> bool:
        return provider in merged(self._settings.get("model_providers"))

    @cached_property
    def _home(self) -> Path:
        return self.folder("CODEX_HOME", ".codex")

    @cached_property
    def _settings(self) -> Settings:
        """Codex's merged settings. A project's file cannot set a provider or its URL, so it is not read."""
        given = merged(*(_parse_override(text) for text, _ in self.flags(*_OVERRIDE)))
        files = [_SYSTEM_FOLDER / "config.toml"]
        files += [] if self.has_flag("--ignore-user-config") else [self._home / "config.toml"]
        saved = merged(*(parse_file(file, tomllib.loads) for file in files))
        if profile := self.flag("-p", "--profile") or text_at(merged(saved, given), "profile"):
            in_own_file = parse_file(self._home / f"{profile}.config.toml", tomllib.loads)
            saved = merged(saved, merged(saved.get("profiles")).get(profile), in_own_file)
        return merged(saved, given)

    @cached_property
    def _provider(self) -> str:
        name = "oss" if "--oss" in self.arguments else text_at(self._settings, "model_provider") or _BUILT_IN
        if name not in (_BUILT_IN, _STAND_IN) and not self._is_user_defined(name):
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
        saved = merged(parse_file(self._home / "auth.json", json.loads))
        return bool(saved.get("tokens")) and saved.get("auth_mode") != "apikey"


def _parse_override(text: str) -> Settings:
    """Read `a.b=value` as Codex does: a value that is not TOML is a string."""
    path, _, given = text.partition("=")
    try:
        value = tomllib.loads(f"value={given}")["value"]
    except tomllib.TOMLDecodeError:
        value = given.strip()
    nested: Settings = reduce(lambda inner, name: {name: inner}, reversed(path.strip().split(".")), value)
    return nested
