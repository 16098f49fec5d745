"""Launching Claude Code, as of 2.1.358."""

import shlex
import sys
from pathlib import Path

import click

from app.cli.agents.base import PROVIDER_URLS, Agent, Launch, Route, Settings, merged, text_at, write_json
from app.cli.agents.claude_settings import ClaudeSettings
from app.lazy import cached_property

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")


class Claude(Agent):
    name = "claude-code"

    def configured_upstream(self) -> str | None:
        if text_at(self._settings.of_project, "env", _BASE_URL) and self._settings.would_ask_for_trust():
            raise click.ClickException(
                f"This folder's settings set {_BASE_URL}, and Claude Code does not trust the folder yet. "
                "Start `claude` here once to decide, or pass --upstream."
            )
        base = self._variable(_BASE_URL)
        return f"{base.rstrip('/')}/v1" if base else None

    def default_upstream(self) -> str:
        return PROVIDER_URLS["anthropic"]

    def launch(self, route: Route, folder: Path) -> Launch:
        self._refuse_bypasses()
        headers = [self._variable("ANTHROPIC_CUSTOM_HEADERS"), *map(": ".join, route.headers.items())]
        variables = {_BASE_URL: route.base, "ANTHROPIC_CUSTOM_HEADERS": "\n".join(filter(None, headers))}
        tools = {"mcpServers": {"cutline": {"type": "http", "url": route.mcp, "headers": route.key_header}}}
        settings = merged(self._settings.given, {"env": variables, "statusLine": self._status_line()})
        # Without the equals sign, the first two would take the user's prompt as a second value.
        added = [
            f"--mcp-config={write_json(folder / 'mcp.json', tools)}",
            "--allowedTools=mcp__cutline",
            f"--settings={write_json(folder / 'settings.json', settings)}",
        ]
        return Launch(self.insert_after_flags(["--settings"], added), variables)

    def resume_arguments(self, session: str | None) -> list[str]:
        kept = self.flags_to_repeat("--setting-sources", "--settings") + ["--restricted"] * self.has_flag(
            "--restricted"
        )
        return [*kept, *(["--resume", session] if session else ["--continue"])]

    def _refuse_bypasses(self) -> None:
        """Raise an error if a flag or a setting would make Claude Code bypass Cutline."""
        self.refuse_flags("--cloud", "--environment", "--desktop", "--bg", "--background")
        for name in (f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLOUDS):
            if self._variable(name).lower() in ("1", "true", "yes", "on"):
                raise click.ClickException(
                    f"With {name}, Claude Code uses an API that Cutline does not serve."
                )
        if self._variable("ANTHROPIC_UNIX_SOCKET"):
            raise click.ClickException("With ANTHROPIC_UNIX_SOCKET, Claude Code would not use Cutline.")
        if text_at(self._settings.managed, "env", _BASE_URL):
            raise click.ClickException(
                f"Managed settings set {_BASE_URL}, so Claude Code would not use Cutline."
            )

    def _status_line(self) -> Settings:
        """Return a status line that shows the user's own, if there is one, and Cutline's below it."""
        own = merged(self._settings.in_force.get("statusLine"))
        command = shlex.join([sys.executable, "-P", "-m", "cutline_launcher", "status", "--status-line"])
        if theirs := text_at(own, "command"):
            # The user's command runs in a subshell, so that an `exit` in it cannot stop Cutline's.
            command = (
                f'session=$(cat); own=$(printf "%s\\n" "$session" | (eval {shlex.quote(theirs)})); '
                f'[ -z "$own" ] || printf "%s\\n" "$own"; printf "%s" "$session" | {command}'
            )
        return {**own, "type": "command", "command": f"{command} 2>/dev/null || true"}

    def _variable(self, name: str) -> str:
        """Return a variable's value. The `env` of Claude Code's settings overrides the environment."""
        return str(merged(self._settings.in_force.get("env")).get(name, self.variables.get(name, ""))).strip()

    @cached_property
    def _settings(self) -> ClaudeSettings:
        return ClaudeSettings(self)
