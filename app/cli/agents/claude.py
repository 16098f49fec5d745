"""Claude Code, as of 2.1.358."""

import json
from pathlib import Path

import click

from app.cli.agents.base import PROVIDER_URLS, Agent, Launch, Route, Settings, merged, parsed, written
from app.lazy import cached_property

_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


class Claude(Agent):
    name = "claude-code"

    def own_upstream(self) -> str | None:
        base = self._variable("ANTHROPIC_BASE_URL")
        return f"{base.rstrip('/')}/v1" if base else None

    def usual_upstream(self) -> str:
        return PROVIDER_URLS["anthropic"]

    def launch(self, route: Route, folder: Path) -> Launch:
        for cloud in _CLOUDS:
            if self._variable(cloud).lower() not in ("", "0", "false"):
                raise click.ClickException(
                    f"With {cloud}, Claude Code uses an API that Cutline does not serve."
                )
        headers = [self._variable("ANTHROPIC_CUSTOM_HEADERS"), *map(": ".join, route.headers.items())]
        variables = {
            "ANTHROPIC_BASE_URL": route.base,
            "ANTHROPIC_CUSTOM_HEADERS": "\n".join(filter(None, headers)),
        }
        tools = {"mcpServers": {"cutline": {"type": "http", "url": route.mcp, "headers": route.key_header}}}
        # Without the equals sign, each of these would take the user's prompt as a second value.
        added = [f"--mcp-config={written(folder / 'mcp.json', tools)}", "--allowedTools=mcp__cutline"]
        if variables.keys() & self._set_in_files.keys():
            settings = merged(self._given_settings, {"env": variables})
            added.append(f"--settings={written(folder / 'settings.json', settings)}")
        return Launch(self.after_flags(["--settings"], added), variables)

    def _variable(self, name: str) -> str:
        return str(self._set_in_files.get(name, self.variables.get(name, ""))).strip()

    @cached_property
    def _set_in_files(self) -> Settings:
        """The variables that its settings set, which count over the environment's."""
        own = self.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
        files = [own, Path(".claude/settings.json"), Path(".claude/settings.local.json")]
        return merged(merged(*(parsed(file, json.loads) for file in files), self._given_settings).get("env"))

    @cached_property
    def _given_settings(self) -> Settings:
        given = self.flag("--settings") or "{}"
        try:
            return merged(json.loads(given))
        except ValueError:
            return merged(parsed(Path(given), json.loads))
