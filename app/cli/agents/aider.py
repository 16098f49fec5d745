"""Launching aider, as of 0.86.2.

Only its main model's provider goes through Cutline. It does not support MCP tools.
"""

import io
import re
from pathlib import Path
from typing import Any

import click
import yaml
from dotenv import dotenv_values

from app.cli.agents.base import (
    PROVIDER_URLS,
    Agent,
    Launch,
    Route,
    Settings,
    merged,
    parse_file,
    project_folders,
    write_json,
)
from app.lazy import cached_property

# The variables from which LiteLLM reads each provider's base URL, in order of precedence. If no model is
# named, aider tries the providers in the order of this table.
_BASE_VARIABLES = {
    "openrouter": ("OPENROUTER_API_BASE",),
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "deepseek": ("DEEPSEEK_API_BASE",),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
}
# These match the start of the model names and aliases that have no `provider/` prefix.
_BARE_NAMES = {
    "anthropic": r"claude|sonnet|opus|haiku",
    "deepseek": r"deepseek|r1$",
    "openai": r"gpt|chatgpt|o\d|4o?\b|35?\b|35turbo|mini$",
}
_FOR_EVERY_MODEL = "aider/extra_params"


class Aider(Agent):
    name = "aider"
    supports_mcp = False

    def configured_upstream(self) -> str | None:
        url = next(filter(None, map(self._variables.get, _BASE_VARIABLES[self._provider])), None)
        if url and self._provider == "anthropic":
            return f"{url.rstrip('/').removesuffix('/v1/messages')}/v1"
        return url

    def default_upstream(self) -> str:
        return PROVIDER_URLS[self._provider]

    def launch(self, route: Route, folder: Path) -> Launch:
        url = route.base if self._provider == "anthropic" else f"{route.base}/v1"
        variables = dict.fromkeys(_BASE_VARIABLES[self._provider], url)
        settings = write_json(folder / "models.yml", self._model_settings(route))
        added = [f"--model-settings-file={settings}"]
        if any(self._variables.get(name) != self.variables.get(name) for name in variables):
            # A `.env` file overrides the environment, and only `--set-env` overrides that file. The flag also
            # replaces the `set-env` list of aider's configuration, so that list is passed again.
            saved = [] if self.flag("--set-env") else _as_list(self._config.get("set-env"))
            added += [f"--set-env={pair}" for pair in (*saved, *map("=".join, variables.items()))]
        return Launch(self.insert_after_flags(["--model-settings-file", "--set-env"], added), variables)

    def resume_arguments(self, session: str | None) -> list[str]:
        kept = self.flags_to_repeat("--model", "--alias", "-c", "--config", "--env-file", "--set-env")
        kept += self.flags_to_repeat(
            "--openai-api-base", "--api-key", "--openai-api-key", "--anthropic-api-key"
        )
        return [*(f"--{name}" for name in self._shortcuts), *kept, "--restore-chat-history"]

    def _model_settings(self, route: Route) -> list[Any]:
        """Return the user's model settings, with Cutline's headers added to the entry for all models."""
        given = self._option("model-settings-file")
        files = _config_paths(".aider.model.settings.yml", given)
        models = [model for file in files for model in _as_list(parse_file(file, yaml.safe_load))]
        common = next((it for it in reversed(models) if merged(it).get("name") == _FOR_EVERY_MODEL), None)
        added = {"name": _FOR_EVERY_MODEL, "extra_params": {"extra_headers": route.headers}}
        return [*models, merged(common, added)]

    @property
    def _shortcuts(self) -> list[str]:
        """The models that are named by flags of their own, such as `--sonnet`."""
        names = [flag[2:] for flag in self.arguments if flag.startswith("--")]
        return [name for name in names if _bare_provider(name) and "-model" not in name]

    @cached_property
    def _provider(self) -> str:
        model = next(iter(self._shortcuts), None) or self._option("model")
        if not model:
            return next((name for name in _BASE_VARIABLES if self._has_key(name)), "openai")
        aliases = dict(alias.partition(":")[::2] for alias in self._options("alias"))
        model = aliases.get(model, model)
        provider = model.partition("/")[0] if "/" in model else _bare_provider(model)
        if provider not in _BASE_VARIABLES:
            names = ", ".join(f"{name}/" for name in _BASE_VARIABLES)
            raise click.ClickException(f"Cannot redirect {model}. Name aider's model under one of {names}.")
        return provider

    def _has_key(self, provider: str) -> bool:
        named = any(key.startswith(f"{provider}=") for key in self._options("api-key"))
        return named or bool(
            self._variables.get(f"{provider.upper()}_API_KEY") or self._option(f"{provider}-api-key")
        )

    def _option(self, name: str) -> str | None:
        variable = f"AIDER_{name.upper().replace('-', '_')}"
        value = self.flag(f"--{name}") or self._environment.get(variable) or self._config.get(name)
        return str(value) if value else None

    def _options(self, name: str) -> list[str]:
        return [value for value, _ in self.flags(f"--{name}")] or [
            *map(str, _as_list(self._config.get(name)))
        ]

    @cached_property
    def _config(self) -> Settings:
        files = _config_paths(".aider.conf.yml", self.flag("-c", "--config"))
        return merged(*(parse_file(file, yaml.safe_load) for file in files))

    @cached_property
    def _environment(self) -> Settings:
        """The environment as aider sees it after loading its `.env` files, which override it."""
        files = _config_paths(".env", self.flag("--env-file") or self._config.get("env-file"))
        files.insert(0, Path.home() / ".aider/oauth-keys.env")
        loaded = (parse_file(file, lambda text: dotenv_values(stream=io.StringIO(text))) for file in files)
        return merged(dict(self.variables), *loaded)

    @cached_property
    def _variables(self) -> dict[str, str | None]:
        """The same environment after aider has also applied `--set-env` and `--openai-api-base`."""
        variables = self._environment | dict(pair.partition("=")[::2] for pair in self._options("set-env"))
        base = self._option("openai-api-base")
        return variables | {"OPENAI_API_BASE": base} if base else variables


def _bare_provider(model: str) -> str | None:
    return next((provider for provider, start in _BARE_NAMES.items() if re.match(start, model)), None)


def _config_paths(name: str, given: str | None) -> list[Path]:
    """List the paths at which aider looks for one of its files, from the lowest precedence to the highest."""
    folders = dict.fromkeys([Path.home(), project_folders(Path.cwd())[0], Path.cwd()])
    return [*(folder / name for folder in folders), *([Path(given)] if given else [])]


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
