"""Launching opencode, as of 1.19.5. Only the provider of its initial model goes through Cutline."""

import json
import re
from pathlib import Path

import click
import json5

from app.cli.agents.base import (
    PROVIDER_URLS,
    Agent,
    Launch,
    Route,
    Settings,
    merged,
    parse_file,
    project_folders,
    text_at,
)
from app.lazy import cached_property

_INLINE = "OPENCODE_CONFIG_CONTENT"
_CONFIG_NAMES = ("opencode.json", "opencode.jsonc")
_REFERENCE = re.compile(r"\{(env|file):([^}]+)\}")
_EXPANDED_FIELDS = ("model", "baseURL", "api")
_OTHER_API = re.compile(r"amazon-bedrock|google(-vertex.*)?$")
_COMMANDS = ("run", "serve", "web", "acp", "agent", "auth", "mcp", "models", "session", "debug", "db")


class Opencode(Agent):
    name = "opencode"

    def configured_upstream(self) -> str | None:
        provider = merged(self._settings.get("provider")).get(self._provider)
        url = text_at(provider, "options", "baseURL") or text_at(provider, "api")
        if not url and self._provider in ("anthropic", "openai"):
            return self.variables.get(f"{self._provider.upper()}_BASE_URL")
        return url

    def default_upstream(self) -> str:
        catalogue = self.folder("XDG_CACHE_HOME", ".cache") / "opencode/models.json"
        url = PROVIDER_URLS.get(self._provider) or text_at(
            parse_file(catalogue, json.loads), self._provider, "api"
        )
        if not url:
            raise click.ClickException(f"The base URL of {self._provider} is not known. Pass --upstream.")
        return url

    def launch(self, route: Route, folder: Path) -> Launch:
        package = text_at(self._settings, "provider", self._provider, "npm") or ""
        if _OTHER_API.match(self._provider) or _OTHER_API.match(package.removeprefix("@ai-sdk/")):
            raise click.ClickException(
                f"The provider {self._provider} uses an API that Cutline does not serve."
            )
        self.refuse_flags("--attach")
        added = {
            "provider": {
                self._provider: {"options": {"baseURL": f"{route.base}/v1", "headers": route.headers}}
            },
            "mcp": {"cutline": {"type": "remote", "url": route.mcp, "headers": route.key_header}},
        }
        return Launch(self.arguments, {_INLINE: json.dumps(merged(self._inline, added))})

    def resume_arguments(self, session: str | None) -> list[str]:
        folder = [] if self.working_folder() == Path.cwd() else [str(self.working_folder())]
        kept = self.flags_to_repeat("-m", "--model", "--agent")
        return [*folder, *kept, *(["--session", session] if session else ["--continue"])]

    def working_folder(self) -> Path:
        first = self.arguments[0] if self.arguments else "-"
        is_folder = first not in _COMMANDS and not first.startswith("-") and Path(first).is_dir()
        return Path(self.flag("--dir") or (first if is_folder else ".")).resolve()

    @cached_property
    def _inline(self) -> Settings:
        try:
            return merged(json5.loads(self.variables.get(_INLINE) or "{}"))
        except ValueError as error:
            raise click.ClickException(f"Cannot read {_INLINE}: {error}") from None

    @cached_property
    def _settings(self) -> Settings:
        own = self.folder("XDG_CONFIG_HOME", ".config") / "opencode"
        ignores_project = self.variables.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true")
        project = project_folders(self.working_folder())
        if not (project[0] / ".git").exists():
            project[:0] = reversed(project[0].parents)
        project = [] if ignores_project else project
        folders = [*project, *(folder / ".opencode" for folder in (*project, Path.home()))]
        folders += map(Path, filter(None, [self.variables.get("OPENCODE_CONFIG_DIR")]))
        files = [own / name for name in ("config.json", *_CONFIG_NAMES)]
        files += map(Path, filter(None, [self.variables.get("OPENCODE_CONFIG")]))
        files += [folder / name for folder in folders for name in _CONFIG_NAMES]
        layers = [(parse_file(file, json5.loads), file.parent) for file in files]
        return merged(*(self._expand_references(*layer) for layer in (*layers, (self._inline, Path.cwd()))))

    def _expand_references(self, value: object, folder: Path) -> object:
        """Expand `{env:…}` and `{file:…}` references in the settings that hold a model's name or a URL."""

        def content(reference: re.Match[str]) -> str:
            if reference[1] == "env":
                return self.variables.get(reference[2], "")
            return parse_file(folder / Path(reference[2]).expanduser(), str.strip) or ""

        if not isinstance(value, dict):
            return value
        return {
            name: _REFERENCE.sub(content, it)
            if name in _EXPANDED_FIELDS and isinstance(it, str)
            else self._expand_references(it, folder)
            for name, it in value.items()
        }

    @cached_property
    def _provider(self) -> str:
        """The provider of the chosen model, or else of the last one used, or else the only one set up."""
        agent = self.flag("--agent") or text_at(self._settings, "default_agent") or "build"
        saved = text_at(self._settings, "agent", agent, "model") or text_at(self._settings, "model")
        if model := self.flag("-m", "--model") or saved:
            return model.partition("/")[0]
        match parse_file(self.folder("XDG_STATE_HOME", ".local/state") / "opencode/model.json", json.loads):
            case {"recent": [{"providerID": str(last_used)}, *_]}:
                return last_used
        signed_in = parse_file(
            self.folder("XDG_DATA_HOME", ".local/share") / "opencode/auth.json", json.loads
        )
        with_keys = {name for name in PROVIDER_URLS if self.variables.get(f"{name.upper()}_API_KEY")}
        candidates = {*merged(self._settings.get("provider"))} or {*merged(signed_in), *with_keys}
        if len(candidates) != 1:
            raise click.ClickException("Tell opencode which provider to use, with --model PROVIDER/MODEL.")
        return candidates.pop()
