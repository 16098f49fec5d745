"""What all agents share: reading their flags and settings files, and the route that they are given."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote

import click

KEY_HEADER = "X-Cutline-Key"
PROVIDER_URLS = {
    "anthropic": "https://api.anthropic.com/v1",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "deepseek": "https://api.deepseek.com/v1",
}
_MAY_BE_SECRET = re.compile(r"key|token|secret|auth|header|[?{]", re.IGNORECASE)

Settings = dict[str, Any]


class Route(NamedTuple):
    """Where an agent is to send its requests."""

    base: str
    """The base URL for Anthropic's API. With /v1 appended, it is the base URL for OpenAI's."""
    mcp: str
    tags: Mapping[str, str]
    """The headers that name the run, the folder and the project."""
    key: str | None

    @property
    def tagged_base(self) -> str:
        """The base URL with the tags in its path, for an agent that cannot send extra headers."""
        return "/".join([self.base, "run", *(quote(tag, safe="") for tag in self.tags.values())])

    @property
    def key_header(self) -> dict[str, str]:
        return {KEY_HEADER: self.key} if self.key else {}

    @property
    def headers(self) -> dict[str, str]:
        return {**self.tags, **self.key_header}


class Launch(NamedTuple):
    arguments: Sequence[str]
    variables: Mapping[str, str]
    """The environment variables to add to the user's own."""


class Agent(ABC):
    """A coding agent, as configured by the user's settings, environment and command-line arguments."""

    name: ClassVar[str]
    """The agent name under which its conversations are stored."""
    supports_mcp = True
    """Whether it can be given the MCP tools."""
    obstacle_to_resuming: str | None = None
    """Why it could not resume this session without Cutline, whatever the session's size."""

    def __init__(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        self.arguments, self.variables = list(arguments), variables

    @abstractmethod
    def configured_upstream(self) -> str | None:
        """Return the base URL that the user has configured the agent to call, if any."""

    @abstractmethod
    def default_upstream(self) -> str:
        """Return the base URL that the agent calls when the user has configured none."""

    @abstractmethod
    def launch(self, route: Route, folder: Path) -> Launch:
        """Return the arguments and variables that make the agent send its requests along a route.

        `folder` is for temporary files, and is deleted when the run ends.
        """

    @abstractmethod
    def resume_arguments(self, session: str | None) -> list[str]:
        """Return the arguments that resume a session with the same provider. None means the last session."""

    def flags_to_repeat(self, *names: str) -> list[str]:
        """Return the named flags with their values, for the resume command that is printed after a run.

        A value that may be secret is replaced by `VALUE`.
        """
        return [
            part
            for name in names
            for value, _ in self.flags(name)
            for part in (name, "VALUE" if _MAY_BE_SECRET.search(f"{name} {value}") else value)
        ]

    def working_folder(self) -> Path:
        return Path.cwd()

    def has_flag(self, *names: str) -> bool:
        return any(argument.partition("=")[0] in names for argument in self.arguments[: self.end_of_flags])

    def refuse_flags(self, *names: str) -> None:
        """Raise an error if any of these flags is present. Each runs the session elsewhere, past Cutline."""
        for name in filter(self.has_flag, names):
            raise click.ClickException(f"With {name}, the session runs elsewhere, and would not use Cutline.")

    def flags(self, *names: str) -> Iterator[tuple[str, int]]:
        """Yield each value that the arguments hold for a flag, with the index of the argument after it."""
        for at, argument in enumerate(self.arguments[: self.end_of_flags]):
            name, equals, value = argument.partition("=")
            if name in names and equals:
                yield value, at + 1
            elif name in names and at + 1 < len(self.arguments):
                yield self.arguments[at + 1], at + 2

    def flag(self, *names: str) -> str | None:
        """Return the last value that the arguments hold for a flag, if any."""
        return next((value for value, _ in reversed(list(self.flags(*names)))), None)

    @property
    def end_of_flags(self) -> int:
        return [*self.arguments, "--"].index("--")

    def insert_after_flags(self, names: Sequence[str], added: Sequence[str]) -> list[str]:
        """Return the arguments with `added` inserted after the last of the named flags, to override them.

        If none of those flags is present, `added` goes first.
        """
        at = max((end for _, end in self.flags(*names)), default=0)
        return [*self.arguments[:at], *added, *self.arguments[at:]]

    def folder(self, variable: str, default: str) -> Path:
        """Return the folder that a variable names, or else `default` under the home folder."""
        return Path(self.variables.get(variable) or Path.home() / default)


def parse_file(path: Path, parse: Callable[[str], Any]) -> Any:
    """Parse one of an agent's files, or return None if it is missing or empty.

    A malformed file stops the run, because guessing its settings could send requests to the wrong provider.
    """
    try:
        text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
        return parse(text) if text.strip() else None
    except Exception as error:
        raise click.ClickException(f"Cannot read {path}: {error}") from None


def write_json(path: Path, value: object) -> Path:
    """Write a value to a file as JSON, and return the file's path."""
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def merged(*layers: object) -> Settings:
    """Merge dicts recursively, with later layers overriding earlier ones.

    A layer that is not a dict is skipped, so `merged(value)` also turns any value into a dict.
    """
    result: Settings = {}
    for layer in layers:
        for name, value in layer.items() if isinstance(layer, dict) else ():
            result[name] = merged(result.get(name), value) if isinstance(value, dict) else value
    return result


def text_at(settings: object, *path: str) -> str | None:
    """Return the non-empty string at a path of keys in nested settings, or None."""
    for name in path:
        settings = settings.get(name) if isinstance(settings, dict) else None
    return settings if isinstance(settings, str) and settings else None


def project_folders(working: Path) -> list[Path]:
    """List the folders from the repository's root, if there is one, down to the working one."""
    upwards = [working, *working.parents]
    depth = next((at for at, folder in enumerate(upwards) if (folder / ".git").exists()), 0)
    return upwards[depth::-1]
