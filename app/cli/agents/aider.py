"""aider, as of 0.86.2. Only its main model's provider goes through Cutline. It takes no MCP tools."""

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
    parsed,
    project_folders,
    written,
)
from app.lazy import cached_property

# Where LiteLLM looks for each provider's base URL, in its order. With no model, aider tries them in this one.
_BASE_VARIABLES = {
    "openrouter": ("OPENROUTER_API_BASE",),
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "deepseek": ("DEEPSEEK_API_BASE",),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
}
# How the names and aliases that have no `provider/` begin.
_BARE_NAMES = {
    "anthropic": r"claude|sonnet|opus|haiku",
    "deepseek": r"deepseek|r1$",
    "openai": r"gpt|chatgpt|o\d|4o?\b|35?\b|35turbo|mini$",
}
_FOR_EVERY_MODEL = "aider/extra_params"


class Aider(Agent):
    name = "aider"
    takes_tools = False

    def own_upstream(self) -> str | None:
        url = next(filter(None, map(self._variables.get, _BASE_VARIABLES[self._provider])), None)
        if url and self._provider == "anthropic":
            return f"{url.rstrip('/').removesuffix('/v1/messages')}/v1"
        return url

    def usual_upstream(self) -> str:
        return PROVIDER_URLS[self._provider]

    def launch(self, route: Route, folder: Path) -> Launch:
        url = route.base if self._provider == "anthropic" else f"{route.base}/v1"
        variables = dict.fromkeys(_BASE_VARIABLES[self._provider], url)
        settings = written(folder / "models.yml", self._model_settings(route))
        added = [f"--model-settings-file={settings}"]
        if any(self._variables.get(name) != self.variables.get(name) for name in variables):
            # Only this flag counts over a `.env`. It hides the configured list, so that is repeated.
            saved = [] if self.flag("--set-env") else _listed(self._saved.get("set-env"))
            added += [f"--set-env={pair}" for pair in (*saved, *map("=".join, variables.items()))]
        return Launch(self.after_flags(["--model-settings-file", "--set-env"], added), variables)

    def resuming(self, session: str | None) -> list[str]:
        kept = self.repeated("--model", "--alias", "-c", "--config", "--env-file", "--set-env")
        kept += self.repeated("--openai-api-base", "--api-key", "--openai-api-key", "--anthropic-api-key")
        return [*(f"--{name}" for name in self._shortcuts), *kept, "--restore-chat-history"]

    def _model_settings(self, route: Route) -> list[Any]:
        """Return the settings of the user's own file, with the headers added to those for every model."""
        given = self._option("model-settings-file")
        files = _searched(".aider.model.settings.yml", given)
        models = [model for file in files for model in _listed(parsed(file, yaml.safe_load))]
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
        value = self.flag(f"--{name}") or self._environment.get(variable) or self._saved.get(name)
        return str(value) if value else None

    def _options(self, name: str) -> list[str]:
        return [value for value, _ in self.flags(f"--{name}")] or [*map(str, _listed(self._saved.get(name)))]

    @cached_property
    def _saved(self) -> Settings:
        files = _searched(".aider.conf.yml", self.flag("-c", "--config"))
        return merged(*(parsed(file, yaml.safe_load) for file in files))

    @cached_property
    def _environment(self) -> Settings:
        """The variables, once it has loaded its `.env` files over them."""
        files = _searched(".env", self.flag("--env-file") or self._saved.get("env-file"))
        files.insert(0, Path.home() / ".aider/oauth-keys.env")
        loaded = (parsed(file, lambda text: dotenv_values(stream=io.StringIO(text))) for file in files)
        return merged(dict(self.variables), *loaded)

    @cached_property
    def _variables(self) -> dict[str, str | None]:
        """The variables, once its options have set theirs too."""
        variables = self._environment | dict(pair.partition("=")[::2] for pair in self._options("set-env"))
        base = self._option("openai-api-base")
        return variables | {"OPENAI_API_BASE": base} if base else variables


def _bare_provider(model: str) -> str | None:
    return next((provider for provider, start in _BARE_NAMES.items() if re.match(start, model)), None)


def _searched(name: str, given: str | None) -> list[Path]:
    """List the places of one of its files, the weakest first."""
    folders = dict.fromkeys([Path.home(), project_folders(Path.cwd())[0], Path.cwd()])
    return [*(folder / name for folder in folders), *([Path(given)] if given else [])]


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
