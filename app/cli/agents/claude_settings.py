"""Working out which of Claude Code's settings apply to a run, by its own rules of precedence."""

import json
import sys
from pathlib import Path

import click

from app.cli.agents.base import Agent, Settings, merged, parse_file, project_folders

_MANAGED_FOLDER = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)


class ClaudeSettings:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        listed = "" if agent.has_flag("--restricted") else agent.flag("--setting-sources")
        sources = ("user", "project", "local") if listed is None else [*map(str.strip, listed.split(","))]
        self._state = _read(agent.folder("CLAUDE_CONFIG_DIR", ".") / ".claude.json")
        own = agent.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
        cwd = Path.cwd()
        files = [
            ("project", cwd / ".claude/settings.json"),
            *(("local", folder / ".claude/settings.local.json") for folder in (cwd, project_folders(cwd)[0])),
        ]
        of_user = _read(own) if "user" in sources else {}
        in_project = [file for source, file in files if source in sources]
        self.of_project = _read(*(file for file in in_project if file != own))
        self.given = _read_settings_flag(agent.flag("--settings") or "{}")
        """The settings that were passed with `--settings`."""
        parts = sorted(_MANAGED_FOLDER.glob("managed-settings.d/*.json"))
        self.managed = _read(_MANAGED_FOLDER / "managed-settings.json", *parts)
        weakest = {"env": self._state.get("env", {})}
        self.in_force = merged(weakest, of_user, _read(*in_project), self.given, self.managed)

    def would_ask_for_trust(self) -> bool:
        """Tell whether Claude Code will ask the user to trust this folder. It asks only on a terminal."""
        if self._agent.has_flag("-p", "--print") or not sys.stdout.isatty():
            return False
        cwd = Path.cwd()
        folders = project_folders(cwd)
        # Trust in a folder extends to its subfolders, except those in a Git repository that starts below it.
        folders += _main_checkout(folders[0]) if (folders[0] / ".git").exists() else cwd.parents
        projects = merged(self._state.get("projects"))
        return not any(merged(projects.get(it.as_posix())).get("hasTrustDialogAccepted") for it in folders)


def _main_checkout(root: Path) -> list[Path]:
    """Return the repository that a worktree belongs to, if that repository lists it too."""
    if link := parse_file(root / ".git", str.strip):
        record = (root / link.removeprefix("gitdir:").strip()).resolve()
        if (record / (parse_file(record / "gitdir", str.strip) or "")).resolve() == root / ".git":
            return [it.parent for it in record.parents[1:2] if it.name == ".git"]
    return []


def _read(*files: Path) -> Settings:
    return merged(*(parse_file(file, json.loads) for file in files))


def _read_settings_flag(text: str) -> Settings:
    try:
        return merged(json.loads(text))
    except ValueError:
        if text.lstrip().startswith("{") or not Path(text).is_file():
            raise click.ClickException("--settings is neither valid JSON nor a file.") from None
        return _read(Path(text))
