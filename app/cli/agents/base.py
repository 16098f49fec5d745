"""What the agents have in common: reading their flags and files, and the route that they are given."""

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
    """An Anthropic base URL. With /v1, it is an OpenAI one."""
    mcp: str
    tags: Mapping[str, str]
    """The headers that name the run, the folder and the project."""
    key: str | None

    @property
    def tagged_base(self) -> str:
        """The base with the tags in its path, for an agent that takes no headers."""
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
    """Those to add to the user's own."""


class Agent(ABC):
    """An agent as the user has set it up, for these arguments."""

    name: ClassVar[str]
    """The agent that its conversations are stored under."""
    takes_tools = True
    """Whether it can be given the MCP tools."""
    obstacle_to_resuming: str | None = None
    """Why it could not resume this session without Cutline, whatever the session's size."""

    def __init__(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        self.arguments, self.variables = list(arguments), variables

    @abstractmethod
    def own_upstream(self) -> str | None:
        """Return the base URL that the user has set it to call, if any."""

    @abstractmethod
    def usual_upstream(self) -> str:
        """Return the base URL that it calls otherwise."""

    @abstractmethod
    def launch(self, route: Route, folder: Path) -> Launch:
        """Send it along a route. The folder is for files that last as long as the run."""

    @abstractmethod
    def resuming(self, session: str | None) -> list[str]:
        """Return the arguments that resume a session, or else the last one, with the same provider."""

    def repeated(self, *names: str) -> list[str]:
        """Return the named flags with their values, to be printed. A value that may be secret is left out."""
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
        """Stop if a flag would run the session somewhere else, and so pass Cutline by."""
        for name in filter(self.has_flag, names):
            raise click.ClickException(f"With {name}, the session runs elsewhere, and would not use Cutline.")

    def flags(self, *names: str) -> Iterator[tuple[str, int]]:
        """Return each value that the arguments hold for a flag, with the position after it."""
        for at, argument in enumerate(self.arguments[: self.end_of_flags]):
            name, equals, value = argument.partition("=")
            if name in names and equals:
                yield value, at + 1
            elif name in names and at + 1 < len(self.arguments):
                yield self.arguments[at + 1], at + 2

    def flag(self, *names: str) -> str | None:
        return next((value for value, _ in reversed(list(self.flags(*names)))), None)

    @property
    def end_of_flags(self) -> int:
        return [*self.arguments, "--"].index("--")

    def after_flags(self, names: Sequence[str], added: Sequence[str]) -> list[str]:
        """Put arguments after the last of the named flags, so that they count over those, or else first."""
        at = max((end for _, end in self.flags(*names)), default=0)
        return [*self.arguments[:at], *added, *self.arguments[at:]]

    def folder(self, variable: str, default: str) -> Path:
        return Path(self.variables.get(variable) or Path.home() / default)


def parsed(path: Path, parse: Callable[[str], Any]) -> Any:
    """Read an agent's file, if it exists. A broken one stops the run, since a guess could misroute it."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
        return parse(text) if text.strip() else None
    except Exception as error:
        raise click.ClickException(f"Cannot read {path}: {error}") from None


def written(path: Path, value: object) -> Path:
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def merged(*layers: object) -> Settings:
    """Merge objects at every depth, the later over the earlier. Anything but an object is passed over."""
    result: Settings = {}
    for layer in layers:
        for name, value in layer.items() if isinstance(layer, dict) else ():
            result[name] = merged(result.get(name), value) if isinstance(value, dict) else value
    return result


def text_at(settings: object, *path: str) -> str | None:
    for name in path:
        settings = settings.get(name) if isinstance(settings, dict) else None
    return settings if isinstance(settings, str) and settings else None


def project_folders(working: Path) -> list[Path]:
    """List the folders from the repository's root, if there is one, down to the working one."""
    upwards = [working, *working.parents]
    depth = next((at for at, folder in enumerate(upwards) if (folder / ".git").exists()), 0)
    return upwards[depth::-1]
